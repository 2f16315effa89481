"""Transcripts and the audit, in SQLite or PostgreSQL. See docs/archive.md.

All but `rows` and `words` needs the extra `archive`, so it is imported only where it is used.
"""

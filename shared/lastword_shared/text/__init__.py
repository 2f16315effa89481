"""Markdown to pages. Everything here is pure: no I/O and no clock."""

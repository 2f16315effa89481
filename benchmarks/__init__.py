"""Latency, and how cost grows with work. docs/performance.md has the figures."""

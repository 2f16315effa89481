"""`make bench`: how cost grows with work. docs/performance.md has the figures."""

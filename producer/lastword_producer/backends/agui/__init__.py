"""Calls an outside agent over AG-UI 1.0. See docs/agents.md."""

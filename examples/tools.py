"""Tools for the built-in agent. Each public function here is one.

LASTWORD_AGENT__TOOLS=examples/tools.py lastword chat
"""

from datetime import date

from lastword import File


def days_between(start: date, end: date) -> int:
    """Count the days from one date to another.

    Args:
        start: The first day.
        end: The last day.
    """
    return (end - start).days


def write_note(title: str, text: str) -> File:
    """Give the user a note as a file."""
    return File(f"{title}.md", f"# {title}\n\n{text}\n".encode())

"""The program that reads one file. Only it imports the libraries that open files.

A file can make its reader loop, crash or fill the memory, so this runs as a process of its own.
"""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Job:
    """The program's argument, as JSON."""

    kind: str
    """It is "pdf", the kind of an office document, or a picture's type."""
    most_pages: int
    most_pictures: int
    most_characters: int
    seconds: int
    memory_bytes: int

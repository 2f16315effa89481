"""Reads office documents and mails into Markdown-like text for a model.

A reader is imported only when a file of its kind comes, since some of their libraries are large.
"""

from importlib import import_module

from .output import Output, Refused

__all__ = ["KINDS", "Refused", "read_document"]

KINDS = ("docx", "xlsx", "xls", "pptx", "odt", "ods", "rtf", "eml")


def read_document(data: bytes, kind: str, most_characters: int) -> str:
    """The text of a file of one of the `KINDS`. Raises `Refused` or `MemoryError`."""
    reader = import_module(f".{kind}", __name__)
    if not data:
        raise Refused("empty")
    output = Output(most_characters)
    try:
        reader.read(data, output)
    except (Refused, MemoryError):
        raise
    except Exception as error:  # A damaged file makes the libraries raise almost anything.
        raise Refused("damage") from error
    if not (text := output.text()):
        raise Refused("empty")
    return text

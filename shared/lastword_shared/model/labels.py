"""Texts of one line, such as a button's label. Importing this is cheap."""

import unicodedata

from lastword_shared.errors import InvalidInput, LimitExceeded

LABEL_CHARACTERS = 64


def has_controls(text: str) -> bool:
    """Whether it has a line break, a control character or half of a surrogate pair."""
    return any(unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") for c in text)


def check_line(what: str, text: str, most: int = LABEL_CHARACTERS) -> None:
    if len(text) > most:
        raise LimitExceeded(f"{what} may have {most} characters")
    if not text.strip() or has_controls(text):
        raise InvalidInput(f"{what} must be one line of text")

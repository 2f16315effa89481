"""A paused chat, which staff answer in place of its agent, and the names that they write under."""

import unicodedata
from dataclasses import dataclass, field
from typing import Literal

from lastword_shared.decoding import valid_text
from lastword_shared.errors import InvalidInput
from .model_text import one_line

AUTHOR_CHARACTERS = 64
REASON_CHARACTERS = 500
LONGEST_PAUSE_SECONDS = 30 * 86_400

PauseMeans = Literal["api", "command", "tool", "agent"]


@dataclass(frozen=True, slots=True)
class Pause:
    """Its times are Unix seconds, by the clock of Redis."""

    since: float
    until: float
    """It ends then, unless staff write before."""
    reason: str = field(repr=False)
    means: PauseMeans
    token: str
    waiting_since: float | None
    """Since then someone has been waiting for staff to write."""
    answered_by: str
    answered_at: float | None
    """These two are of the last turn that staff wrote during it."""


@dataclass(frozen=True, slots=True)
class HandOver:
    """What a tool or an outside agent wants of its own chat."""

    means: PauseMeans
    pauses: bool = True
    """If it is false, the turn takes its own pause back."""
    reason: str = field(default="", repr=False)


def read_author(typed: str) -> str:
    """A name as it is stored: on one line, and without control characters."""
    name = one_line(valid_text(typed[: 10 * AUTHOR_CHARACTERS])) if isinstance(typed, str) else ""
    is_invisible = all(unicodedata.category(each) in ("Cf", "Zs") for each in name)
    if is_invisible or len(name) > AUTHOR_CHARACTERS or len(typed) > 10 * AUTHOR_CHARACTERS:
        raise InvalidInput(f"an author is a name of 1 to {AUTHOR_CHARACTERS} characters")
    return name


def as_reason(written: str) -> str:
    """A model may write a reason of any length, which must not cost the hand-over."""
    return one_line(valid_text(written[:REASON_CHARACTERS]))

"""Errors whose message is written for a person, and is safe to show."""

from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from pydantic import ValidationError


class LastwordError(Exception):
    """The base of every error that lastword raises on purpose."""


class SettingsError(LastwordError):
    """A setting is missing or wrong. The message is one line that names it."""


class InvalidInput(LastwordError, ValueError):
    """A chat name, key or event is malformed."""


class LimitExceeded(LastwordError):
    """An input is past one of the stated limits."""


class InboxFull(LimitExceeded):
    """Too many questions already wait in this chat."""

    @classmethod
    def at(cls, limit: int, what: str) -> Self:
        return cls(f"{limit:,} {what} in this chat, which is the limit")


class NotFound(LastwordError, LookupError):
    """There is no such turn, or it has expired."""


class Unavailable(LastwordError):
    """Redis is away, or cannot take writes. The command may or may not have run."""


class Outdated(LastwordError):
    """Someone was erased from a turn's chat, and what its attempt holds may have their words."""


class Fenced(LastwordError):
    """The turn or the chat now belongs to someone else."""


class Disabled(SettingsError):
    """What was asked for is closed until a setting opens it."""


class Conflict(LastwordError):
    """What was asked for clashes with something that exists."""


class Unreachable(LastwordError):
    """A platform gave no usable answer, so another try may succeed."""


class Closed(Unavailable):
    """This process has closed its link, so waiting is of no use."""

    def __init__(self, message: str = "the connection to Redis has been closed") -> None:
        super().__init__(message)


_UNKNOWN = ("extra_forbidden", "unexpected_keyword_argument")


def describe_invalid(error: "ValidationError", whole: str = "it", unknown: str = "field") -> str:
    """Says what is wrong first, as `place: problem`. It quotes no value, which may be secret.

    `whole` is the place of a fault in no one field, and `unknown` is what the fields are called.
    """
    errors = error.errors(include_input=False)
    # A misspelt field is also a missing one, and its own name says more.
    unknowns = [each for each in errors if each["type"] in _UNKNOWN]
    first = unknowns[0] if unknowns and errors[0]["type"] == "missing" else errors[0]
    if first["type"] == "json_invalid":
        return "it is not valid JSON"
    place = ".".join(str(step)[:40] for step in first["loc"]) or whole
    if first["type"] in _UNKNOWN:
        return f"{place}: there is no such {unknown}"
    if first["type"].startswith("union_tag"):  # pydantic's own words would quote the tag.
        return f"{place}: its type is missing or unknown"
    return f"{place}: {first['msg'].removeprefix('Value error, ')}"

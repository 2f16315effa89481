"""A turn's offers beside its text: links, suggested replies and thumbs. See docs/formatting.md."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self
from urllib.parse import urlsplit

from lastword_shared.errors import InvalidInput, LimitExceeded
from .address import Person
from .labels import check_line

MOST_LINKS = 5
MOST_SUGGESTIONS = 5
MOST_MENTIONS = 10
URL_CHARACTERS = 512
"""Discord takes no longer address on a button."""

Rating = Literal["up", "down"]
THUMBS: dict[str, Rating] = {"👍": "up", "👎": "down"}

_VALUE = re.compile(r"(?:s:([A-Za-z0-9]{1,44}):([0-9]))|(?:f:([A-Za-z0-9]{1,44}):(up|down))")
_PERSON = re.compile(r"[A-Za-z0-9_.@+=/#|:-]{1,128}")


@dataclass(frozen=True, slots=True)
class Link:
    label: str
    url: str


@dataclass(frozen=True, slots=True)
class Offers:
    links: tuple[Link, ...] = ()
    suggestions: tuple[str, ...] = ()
    """A press of one asks it as the question of whoever pressed."""
    feedback: bool | None = None
    """Whether it has thumbs. With None, an agent's answer has them if its account says so."""

    def __bool__(self) -> bool:
        return bool(self.links or self.suggestions or self.feedback is not None)

    def adding(self, more: Self) -> "Offers":
        """Both together, checked, and with no link or suggestion twice."""
        both = Offers(
            tuple(dict.fromkeys(self.links + more.links)),
            tuple(dict.fromkeys(self.suggestions + more.suggestions)),
            self.feedback if more.feedback is None else more.feedback,
        )
        both.check()
        return both

    def check(self) -> None:
        if len(self.links) > MOST_LINKS:
            raise LimitExceeded(f"a turn may have {MOST_LINKS} links")
        if len(self.suggestions) > MOST_SUGGESTIONS:
            raise LimitExceeded(f"a turn may have {MOST_SUGGESTIONS} suggested replies")
        for link in self.links:
            check_line("a link's label", link.label)
            _check_url(link.url)
        for suggestion in self.suggestions:
            check_line("a suggested reply", suggestion)


def check_mentions(people: Sequence[Person]) -> None:
    if len(people) > MOST_MENTIONS:
        raise LimitExceeded(f"a turn may mention {MOST_MENTIONS} people")
    for person in people:
        if not _PERSON.fullmatch(person.id):
            raise InvalidInput(
                "a mention is a person's id on the platform, as in allowed_users, and has at most "
                "128 ASCII letters, digits or _.@+=/#|:-"
            )
        if person.name:
            check_line("a mention's name", person.name)


def check_approvers_to_mention(approvers: Sequence[str]) -> None:
    """Raises ValueError, with the cause, unless a prompt can mention all of these."""
    if not 0 < len(approvers) <= MOST_MENTIONS:
        raise ValueError(f"mention needs 1 to {MOST_MENTIONS} approvers")
    check_mentions([Person(approver) for approver in approvers])


def _check_url(url: str) -> None:
    if len(url) > URL_CHARACTERS:
        raise LimitExceeded(f"a link's url may have {URL_CHARACTERS} characters")
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = urlsplit("")
    is_clean = url.isprintable() and not re.search(r'[\s<>"\\]', url)
    if not (parts.scheme in ("http", "https") and parts.hostname and is_clean):
        raise InvalidInput("a link's url starts with http:// or https://, and has no spaces")


class Suggested(NamedTuple):
    turn: str
    place: int

    @property
    def value(self) -> str:
        return f"s:{self.turn}:{self.place}"


class Rated(NamedTuple):
    turn: str
    rating: Rating

    @property
    def value(self) -> str:
        return f"f:{self.turn}:{self.rating}"


def read_offer(value: str) -> Suggested | Rated | None:
    """What a button's value says was pressed, or None if it is not that of an offer."""
    if not (found := _VALUE.fullmatch(value)):
        return None
    if found[1]:
        return Suggested(found[1], int(found[2]))
    return Rated(found[3], "up" if found[4] == "up" else "down")

"""Where and who: chat names such as `account:chat:thread`, people and places."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, Self
from urllib.parse import quote, unquote

from lastword_shared.errors import InvalidInput

ACCOUNT_PATTERN = r"[a-z][a-z0-9_-]{0,31}"
PART_CHARACTERS = 512
PERSON_ID_CHARACTERS = 255
# Nothing that means something in a key pattern, a header or a shell.
_PART = rf"[A-Za-z0-9_.@+=/#-]{{1,{PART_CHARACTERS}}}"
_NAME = re.compile(rf"({ACCOUNT_PATTERN}):({_PART})(?::({_PART}))?")

TERMINAL = "terminal"
"""The account of `lastword chat`, which delivers its own chat."""
API = "api"
"""An account with no platform behind it, for chats that are only followed."""


def check_account_name(name: str) -> None:
    if not re.fullmatch(ACCOUNT_PATTERN, name):
        raise InvalidInput(
            "an account's name is a lower-case letter, then up to 31 more, digits, _ or -"
        )
    if name in (TERMINAL, API):
        raise InvalidInput("this name is reserved; give the account another")


def escaped(text: str, safe: str = "@+/#") -> str:
    """Writes `=`, and each byte that a chat's name cannot hold, as `=` and two hex digits.

    It leaves ASCII letters, digits, `_.-` and the characters of `safe` as they are.
    """
    return quote(text, safe=safe, errors="surrogatepass").replace("~", "%7E").replace("%", "=")


def unescaped(part: str) -> str:
    return unquote(part.replace("=", "%"))


@dataclass(frozen=True, slots=True)
class Address:
    account: str
    chat: str
    thread: str | None = None

    @classmethod
    def parse(cls, name: str) -> Self:
        if not (found := _NAME.fullmatch(name)):
            raise InvalidInput(
                f"{name[:80]!r} is not a chat name: write account:chat or account:chat:thread, as "
                f"in telegram:1001, with at most {PART_CHARACTERS} letters, digits or _.@+=/#- in "
                "each part"
            )
        return cls(found[1], found[2], found[3])

    @classmethod
    def of(cls, account: str, chat_id: str, thread_id: str = "") -> Self:
        """The chat with these ids of a platform, whatever characters they hold.

        It raises `InvalidInput` for an id that is empty, or too long once it is escaped.
        """
        parts = [escaped(chat_id), escaped(thread_id)] if thread_id else [escaped(chat_id)]
        if not all(0 < len(part) <= PART_CHARACTERS for part in parts):
            raise InvalidInput(
                "the id of a chat or a thread needs a character, and may have at most "
                f"{PART_CHARACTERS} once it is escaped"
            )
        return cls.parse(":".join([account, *parts]))

    @property
    def chat_id(self) -> str:
        """The platform's id, as `of` was given it."""
        return unescaped(self.chat)

    @property
    def thread_id(self) -> str:
        """The platform's id, as `of` was given it. It is empty outside a thread."""
        return unescaped(self.thread or "")

    @property
    def room(self) -> str:
        """The chat without its thread: what a flood wait applies to."""
        return f"{self.account}:{self.chat}"

    def __str__(self) -> str:
        return f"{self.room}:{self.thread}" if self.thread else self.room


def room_of(chat: str) -> str:
    """A chat's name without its thread. Unlike `Address.parse`, it takes any text."""
    return ":".join(chat.split(":")[:2])


def rooms_named_after(account: str, person: str) -> set[str]:
    """The chats whose name is a person's id, as it is or escaped."""
    rooms = set()
    for part in (person, escaped(person)):
        with suppress(InvalidInput):
            if not (named := Address.parse(f"{account}:{part}")).thread:
                rooms.add(named.room)
    return rooms


def ignores_case(person: str) -> bool:
    """Whether an id names the same person in any case, as a mail address does on any platform."""
    return "@" in person


@dataclass(frozen=True, slots=True)
class Person:
    id: str = ""
    """The platform's id, as in `allowed_users`. It is empty for an author who is hidden."""
    name: str = ""
    """People choose their own names, so a name proves nothing."""


@dataclass(frozen=True, slots=True)
class Place:
    kind: Literal["direct", "group"] = "direct"
    """A group is any chat in which several people can write."""
    title: str = ""


@dataclass(frozen=True, slots=True)
class PassHolder:
    """Whom a pass lets into which web chat."""

    chat: Address
    person: Person

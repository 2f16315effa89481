"""Where and who: chat names such as `account:chat:thread`, people and places."""

import re
from dataclasses import dataclass
from typing import Literal, Self

from lastword_shared.errors import InvalidInput

ACCOUNT_PATTERN = r"[a-z][a-z0-9_-]{0,31}"
# Nothing that means something in a key pattern, a header or a shell.
_PART = r"[A-Za-z0-9_.@+=/#-]{1,128}"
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
                "in telegram:1001, with at most 128 letters, digits or _.@+=/#- in each part"
            )
        return cls(found[1], found[2], found[3])

    @property
    def room(self) -> str:
        """The chat without its thread: what a flood wait applies to."""
        return f"{self.account}:{self.chat}"

    def __str__(self) -> str:
        return f"{self.room}:{self.thread}" if self.thread else self.room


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

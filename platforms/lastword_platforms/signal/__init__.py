"""Signal, through signal-cli-rest-api."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator

from lastword_shared.platform.catalog import Platform
from lastword_shared.settings.accounts import Account
from lastword_shared.settings.fields import BaseUrl, Names

GROUP_PREFIX = "group."
MENTION_MARK = "\ufffc"
"""It stands in a text for each mention, and a client shows the person's name in its place."""

_NUMBER = r"\+[1-9][0-9]{5,14}"
_PERSON = re.compile(_NUMBER + r"|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_GROUP = re.compile(r"group\.[A-Za-z0-9+/]+={0,2}")


def is_chat(name: str) -> bool:
    return len(name) <= 128 and bool(_PERSON.fullmatch(name) or _GROUP.fullmatch(name))


def is_person(name: str) -> bool:
    return bool(_PERSON.fullmatch(name))


def _tidy(name: str) -> str:
    if name.startswith(GROUP_PREFIX):
        return name
    return re.sub(r"[\s().-]", "", name) if name.startswith("+") else name.lower()


def _number(typed: str) -> str:
    if not re.fullmatch(_NUMBER, number := _tidy(typed)):
        raise ValueError("must be a phone number with its + and country code, such as +15550100")
    return number


def _users(typed: tuple[str, ...]) -> tuple[str, ...]:
    names = tuple(map(_tidy, typed))
    if not all(name == "*" or _PERSON.fullmatch(name) for name in names):
        raise ValueError(
            "takes numbers such as +15550100 with no spaces, UUIDs, or *; groups go in recipients"
        )
    return names


def _recipients(typed: tuple[str, ...]) -> tuple[str, ...]:
    names = tuple(map(_tidy, typed))
    if not all(_PERSON.fullmatch(name) or _GROUP.fullmatch(name) for name in names):
        raise ValueError(
            "takes numbers such as +15550100 with no spaces, UUIDs, and ids that start with group."
        )
    return names


class SignalSettings(Account):
    platform: Literal["signal"] = "signal"
    api_url: BaseUrl
    """The address of signal-cli-rest-api."""
    number: Annotated[str, AfterValidator(_number)]
    """The bot's number, with its country code."""
    allowed_users: Annotated[Names, AfterValidator(_users)] = ()
    """Numbers or UUIDs."""
    recipients: Annotated[Names, AfterValidator(_recipients)] = ()
    """The bot's groups, and other people who may be written to."""

    @property
    def identity(self) -> str:
        return self.number

    def may_write_to(self, chat: str) -> bool:
        if chat in self.recipients:
            return True
        return bool(_PERSON.fullmatch(chat) and {"*", chat} & set(self.allowed_users))

    def writing_to(self, chat: str) -> Self:
        return self.model_copy(update={"recipients": (*self.recipients, chat)})

    def group_named(self, typed: str) -> str | None:
        return typed if _GROUP.fullmatch(typed) else None


PLATFORM = Platform(
    SignalSettings,
    adapter="lastword_platforms.signal.send:SignalAdapter",
    source="lastword_platforms.signal.receive:SignalSource",
    heeds_guard=True,
)

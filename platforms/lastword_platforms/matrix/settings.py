"""A bot's user on a Matrix homeserver."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, PositiveFloat, PositiveInt, SecretStr

from lastword_platforms.matrix.ids import chat_of
from lastword_shared.settings.accounts import Account
from lastword_shared.settings.checks import secret
from lastword_shared.settings.fields import BaseUrl, Names

_TOKEN = secret(r"[!-~]+", "must be the whole access token of the bot's user, with no spaces")


def _without_api_path(url: str) -> str:
    return re.sub(r"/_matrix(/.*)?$", "", url)


def _user_ids(users: tuple[str, ...]) -> tuple[str, ...]:
    ids = tuple(user.removeprefix("https://matrix.to/#/") for user in users)
    if not all(re.fullmatch(r"\*|@[^\s:]+:\S+", user) for user in ids):
        raise ValueError("takes whole user ids, such as @ada:example.org, or *")
    return ids


class MatrixSettings(Account):
    platform: Literal["matrix"] = "matrix"
    homeserver: Annotated[BaseUrl, AfterValidator(_without_api_path)]
    token: Annotated[SecretStr, _TOKEN]
    allowed_users: Annotated[Names, AfterValidator(_user_ids)] = ()
    messages_per_second: PositiveFloat = 0.2
    message_burst: PositiveInt = 10

    @property
    def server(self) -> str:
        return self.homeserver

    def group_named(self, typed: str) -> str | None:
        """It takes a room's id, and also the room as a chat's name has it."""
        if re.fullmatch(r"![^\s]{1,100}", typed):
            return chat_of(self.platform, typed).chat
        return typed if re.fullmatch(r"[\w.+=-]+@[\w.@-]+|[\w-]{43}", typed, re.ASCII) else None

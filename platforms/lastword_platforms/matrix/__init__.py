"""Matrix, through the client-server API of the bot's homeserver.

A chat's name cannot hold `!`, `$` or `:`, so the room `!abc:example.org` is the chat
`abc@example.org`. Any other character that a name cannot hold is written as `=` and its bytes in
hexadecimal.
"""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, PositiveFloat, PositiveInt, SecretStr

from lastword_shared.model.address import Address, escaped, unescaped
from lastword_shared.platform.catalog import Platform
from lastword_shared.settings.accounts import Account
from lastword_shared.settings.fields import BaseUrl, Names, secret

_TOKEN = secret(r"[!-~]+", "must be the whole access token of the bot's user, with no spaces")


def _without_api_path(url: str) -> str:
    return re.sub(r"/_matrix(/.*)?$", "", url)


def _user_ids(users: tuple[str, ...]) -> tuple[str, ...]:
    ids = tuple(user.removeprefix("https://matrix.to/#/") for user in users)
    if not all(re.fullmatch(r"\*|@[^\s:]+:\S+", user) for user in ids):
        raise ValueError("takes whole user ids, such as @ada:example.org, or *")
    return ids


def _ungrouped(keys: object) -> object:
    """A client shows a key in groups of four, and `Names` would part two groups of digits."""
    if isinstance(keys, list | tuple):
        return [_ungrouped(key) for key in keys]
    return keys.replace(" ", "") if isinstance(keys, str) else keys


def _public_keys(keys: tuple[str, ...]) -> tuple[str, ...]:
    bare = tuple("".join(key.split()).removeprefix("ed25519:").rstrip("=") for key in keys)
    if not all(re.fullmatch(r"\*|[A-Za-z0-9+/]{43}", key) for key in bare):
        raise ValueError("takes whole public keys, of 43 characters each, or *")
    return bare


class MatrixSettings(Account):
    platform: Literal["matrix"] = "matrix"
    homeserver: Annotated[BaseUrl, AfterValidator(_without_api_path)]
    """The address of the client API."""
    token: Annotated[SecretStr, _TOKEN]
    """An access token that does not expire."""
    allowed_users: Annotated[Names, AfterValidator(_user_ids)] = ()
    """Whole user ids. `*` includes every federated server."""
    messages_per_second: PositiveFloat = 0.2
    """The rate that the homeserver allows."""
    message_burst: PositiveInt = 10
    """The burst that it allows."""
    encryption: bool = True
    """Whether the bot answers in encrypted rooms."""
    trusted_keys: Annotated[Names, BeforeValidator(_ungrouped), AfterValidator(_public_keys)] = ()
    """The public keys of further identities or devices to accept, or `*`."""
    password: SecretStr | None = None
    """The bot's password. Set it only to replace its identity."""

    @property
    def server(self) -> str:
        return self.homeserver

    def trusts(self, key: str) -> bool:
        return key in self.trusted_keys or "*" in self.trusted_keys

    def group_named(self, typed: str) -> str | None:
        """It takes a room's id, and also the room as a chat's name has it."""
        if re.fullmatch(r"![^\s]{1,100}", typed):
            return chat_of(self.platform, typed).chat
        return typed if re.fullmatch(r"[\w.+=-]+@[\w.@-]+|[\w-]{43}", typed, re.ASCII) else None


def chat_of(account: str, room: str, thread_root: str = "") -> Address:
    """Raises `InvalidInput` for an id that is too long for a name."""
    parts = [_as_part(matrix_id) for matrix_id in (room, thread_root) if matrix_id]
    return Address.parse(":".join([account, *parts]))


def room_id(chat: Address) -> str:
    return "!" + _from_part(chat.chat)


def thread_root_id(chat: Address) -> str:
    return "$" + _from_part(chat.thread) if chat.thread else ""


def _as_part(matrix_id: str) -> str:
    return escaped(matrix_id[1:], safe=":+").replace(":", "@")


def _from_part(part: str) -> str:
    return unescaped(part.replace("@", ":"))


PLATFORM = Platform(
    MatrixSettings,
    adapter="lastword_platforms.matrix.send:MatrixAdapter",
    source="lastword_platforms.matrix.receive:MatrixSource",
    identify="lastword_platforms.matrix.client:identify",
    heeds_guard=True,
    keeps_notes=True,
)

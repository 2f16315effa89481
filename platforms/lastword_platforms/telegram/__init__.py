"""Telegram, through the Bot API."""

import re
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, PositiveFloat, SecretStr, model_validator

from lastword_shared.platform.catalog import Platform
from lastword_shared.settings.accounts import Account
from lastword_shared.settings.fields import BaseUrl, Names, secret

GENERAL_TOPIC = "1"
"""It is the group itself, and Telegram refuses it as a thread's id."""
SUBSCRIBER = "dm"
"""It starts the thread of one subscriber in a channel's direct messages, as in `dm1001`."""
AS_CHAT = "as"
"""It starts the id of whoever writes in a group's or a channel's name, as in `as-100123`. The
chat's own id would let in the whole group."""

_PUBLIC_API = "https://api.telegram.org"
_TOKEN = secret(
    r"[0-9]+:[A-Za-z0-9_-]+",
    "must be the whole token from @BotFather, such as 123456:ABC-def_1",
    prefix="bot",
)


def _webhook_secret(value: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,256}", value.get_secret_value()):
        raise ValueError("must be 1 to 256 letters, digits, _ or -; try `openssl rand -hex 32`")
    return value


def _senders(users: tuple[str, ...]) -> tuple[str, ...]:
    ids = tuple(word for entry in users for word in entry.split())
    if not all(re.fullmatch(rf"\*|({AS_CHAT}-)?[1-9][0-9]*", each) for each in ids):
        raise ValueError(
            "takes the numeric ids of people, or *, and no @names or groups; "
            "the bot tells anyone who writes to it their id"
        )
    return ids


class TelegramSettings(Account):
    platform: Literal["telegram"] = "telegram"
    token: Annotated[SecretStr, _TOKEN]
    """The token from @BotFather."""
    api_url: BaseUrl = _PUBLIC_API
    """The Bot API server."""
    files_folder: Path | None = None
    """Where ingress finds the files of your own server."""
    allowed_users: Annotated[Names, AfterValidator(_senders)] = ()
    """Numeric user ids, and not @names or groups."""
    calls_per_second: PositiveFloat = 30
    """The bot's rate limit, across all workers."""
    rich_messages: bool = False
    """Whether answers are sent as rich messages."""
    webhook_url: BaseUrl | None = None
    """With it, updates come by webhook, and not by polling."""
    webhook_secret: Annotated[SecretStr, AfterValidator(_webhook_secret)] | None = None
    """The secret that `webhook_url` needs."""

    @model_validator(mode="after")
    def _webhook_has_a_secret(self) -> Self:
        if self.webhook_url and not self.webhook_secret:
            raise ValueError("webhook_url needs webhook_secret, or anyone could post as any user")
        return self

    @property
    def identity(self) -> str:
        """A token starts with the id of its bot."""
        return self.token.get_secret_value().partition(":")[0]

    def findings(self) -> list[tuple[Literal["ok", "warning"], str]]:
        if not self.files_folder:
            advice = "if api_url is a Bot API server of your own, files need files_folder"
            return [] if self.api_url == _PUBLIC_API else [("ok", advice)]
        with suppress(OSError):  # Its text holds the path, and so the token.
            if (self.files_folder / self.token.get_secret_value()).is_dir():
                return [("ok", "files_folder has the bot's folder")]
        advice = "mount the Bot API server's --dir there, so that ingress can read it"
        return [("warning", f"files_folder shows no folder of this bot here: {advice}")]

    def group_named(self, typed: str) -> str | None:
        return typed if re.fullmatch(r"-[1-9][0-9]*", typed) else None


def draft_id(turn: str) -> int:
    """The number of a turn's draft, by which a press of its Stop button names the turn."""
    return zlib.crc32(turn.encode()) % (2**31 - 1) + 1


PLATFORM = Platform(
    TelegramSettings,
    adapter="lastword_platforms.telegram.send:TelegramAdapter",
    source="lastword_platforms.telegram.receive:TelegramSource",
    loggers=("aiogram",),
    heeds_guard=True,
    imports_slowly=True,
)

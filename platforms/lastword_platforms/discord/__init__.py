"""Discord, through its REST API and its gateway."""

from typing import Annotated, Literal

from pydantic import PositiveFloat, SecretStr

from lastword_shared.platform.catalog import Platform
from lastword_shared.settings.accounts import Account
from lastword_shared.settings.fields import BaseUrl, NumericIds, secret

_TOKEN = secret(
    r"[A-Za-z0-9_.-]+",
    "must be the whole token from the Bot page of Discord's Developer Portal",
    prefix=r"(?i:bot)\s+",
)


class DiscordSettings(Account):
    platform: Literal["discord"] = "discord"
    token: Annotated[SecretStr, _TOKEN]
    """The bot's token."""
    api_url: BaseUrl = "https://discord.com/api/v10"
    """The API's address."""
    allowed_users: NumericIds = ()
    """Numeric user ids."""
    calls_per_second: PositiveFloat = 50
    """The bot's rate limit, across all workers."""

    @property
    def identity(self) -> str | None:
        """A token starts with the id of its bot, in base64."""
        bot, dot, _ = self.token.get_secret_value().partition(".")
        return bot if dot else None


PLATFORM = Platform(
    DiscordSettings,
    adapter="lastword_platforms.discord.send:DiscordAdapter",
    source="lastword_platforms.discord.receive:DiscordSource",
    extra="discord",
    loggers=("discord",),
    heeds_guard=True,
    imports_slowly=True,
)

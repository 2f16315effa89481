"""A Discord bot."""

from typing import Annotated, Literal

from pydantic import PositiveFloat, SecretStr

from lastword_shared.settings.checks import NumericIds, secret
from lastword_shared.settings.fields import BaseUrl, Section

_TOKEN = secret(
    r"[A-Za-z0-9_.-]+",
    "must be the whole token from the Bot page of Discord's Developer Portal",
    prefix=r"(?i:bot)\s+",
)


class DiscordSettings(Section):
    platform: Literal["discord"] = "discord"
    token: Annotated[SecretStr, _TOKEN]
    api_url: BaseUrl = "https://discord.com/api/v10"
    allowed_users: NumericIds = ()
    calls_per_second: PositiveFloat = 50

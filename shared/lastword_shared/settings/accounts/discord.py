"""A Discord bot."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, PositiveFloat, SecretStr

from lastword_shared.settings.fields import BaseUrl, Names, Section


def _token(value: SecretStr) -> SecretStr:
    # People copy it out of an Authorization header, where "Bot" comes before it.
    token = re.sub(r"(?i)^bot\s+", "", value.get_secret_value().strip())
    if not re.fullmatch(r"[A-Za-z0-9_.-]+", token):
        raise ValueError("must be the whole token from the Bot page of Discord's Developer Portal")
    return SecretStr(token)


def _user_ids(users: tuple[str, ...]) -> tuple[str, ...]:
    if not all(re.fullmatch(r"\*|[1-9][0-9]*", user) for user in users):
        raise ValueError(
            "takes the numeric ids of people, or *, and no names or roles; "
            "the bot tells anyone who writes to it their id"
        )
    return users


class DiscordSettings(Section):
    platform: Literal["discord"] = "discord"
    token: Annotated[SecretStr, AfterValidator(_token)]
    api_url: BaseUrl = "https://discord.com/api/v10"
    allowed_users: Annotated[Names, AfterValidator(_user_ids)] = ()
    calls_per_second: PositiveFloat = 50

"""A Telegram bot."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, PositiveFloat, SecretStr, model_validator

from lastword_shared.settings.fields import BaseUrl, Names, Section


def _token(value: SecretStr) -> SecretStr:
    # People copy it out of a URL, where "bot" comes before it.
    token = value.get_secret_value().strip().removeprefix("bot")
    if not re.fullmatch(r"[0-9]+:[A-Za-z0-9_-]+", token):
        raise ValueError("must be the whole token from @BotFather, such as 123456:ABC-def_1")
    return SecretStr(token)


def _user_ids(users: tuple[str, ...]) -> tuple[str, ...]:
    if not all(re.fullmatch(r"\*|[1-9][0-9]*", user) for user in users):
        raise ValueError(
            "takes the numeric ids of people, or *, and no @names or groups; "
            "the bot tells anyone who writes to it their id"
        )
    return users


def _webhook_secret(value: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,256}", value.get_secret_value()):
        raise ValueError("must be 1 to 256 letters, digits, _ or -; try `openssl rand -hex 32`")
    return value


class TelegramSettings(Section):
    platform: Literal["telegram"] = "telegram"
    token: Annotated[SecretStr, AfterValidator(_token)]
    api_url: BaseUrl = "https://api.telegram.org"
    allowed_users: Annotated[Names, AfterValidator(_user_ids)] = ()
    calls_per_second: PositiveFloat = 30
    rich_messages: bool = False
    webhook_url: BaseUrl | None = None
    webhook_secret: Annotated[SecretStr, AfterValidator(_webhook_secret)] | None = None

    @model_validator(mode="after")
    def _webhook_has_a_secret(self) -> Self:
        if self.webhook_url and not self.webhook_secret:
            raise ValueError("webhook_url needs webhook_secret, or anyone could post as any user")
        return self

"""A Telegram bot."""

from typing import Literal

from pydantic import PositiveFloat, SecretStr

from lastword_shared.settings.fields import BaseUrl, Names, Section


class TelegramSettings(Section):
    platform: Literal["telegram"] = "telegram"
    token: SecretStr
    api_url: BaseUrl = "https://api.telegram.org"
    allowed_users: Names = ()
    calls_per_second: PositiveFloat = 30

"""One module for each platform's account."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field, ValidationInfo

from lastword_platforms.discord.settings import DiscordSettings
from lastword_platforms.email.settings import EmailSettings
from lastword_platforms.github.settings import GitHubSettings
from lastword_platforms.homeassistant.settings import HomeAssistantSettings
from lastword_platforms.signal.settings import SignalSettings
from lastword_platforms.slack.settings import SlackSettings
from lastword_platforms.telegram.settings import TelegramSettings
from lastword_platforms.webhook.settings import WebhookSettings
from lastword_shared.protocol.address import ACCOUNT_PATTERN, API, TERMINAL
from lastword_shared.settings.fields import Section

Account = Annotated[
    TelegramSettings
    | SlackSettings
    | DiscordSettings
    | SignalSettings
    | EmailSettings
    | HomeAssistantSettings
    | GitHubSettings
    | WebhookSettings,
    Field(discriminator="platform"),
]


def _free_name(name: str, info: ValidationInfo) -> str:
    if not re.fullmatch(ACCOUNT_PATTERN, name):
        raise ValueError(
            "an account's name is a lower-case letter, then up to 31 more, digits, _ or -"
        )
    if name in (TERMINAL, API):
        raise ValueError("this name is reserved; give the account another")
    if info.data.get(name):
        raise ValueError(f"the {name} section already has this name; give the account another")
    return name


class Accounts(Section):
    """An account named after its platform has a section of its own; `accounts` holds others."""

    telegram: TelegramSettings | None = None
    slack: SlackSettings | None = None
    discord: DiscordSettings | None = None
    signal: SignalSettings | None = None
    email: EmailSettings | None = None
    homeassistant: HomeAssistantSettings | None = None
    github: GitHubSettings | None = None
    webhook: WebhookSettings | None = None
    accounts: dict[Annotated[str, AfterValidator(_free_name)], Account] = {}

    def all_accounts(self) -> dict[str, Account]:
        sections = {name: getattr(self, name) for name in Accounts.model_fields}
        named = sections.pop("accounts")
        return {name: section for name, section in sections.items() if section} | dict(named)

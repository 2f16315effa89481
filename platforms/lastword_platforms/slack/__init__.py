"""Slack, through its Web API and its events."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, SecretStr

from lastword_shared.platform.catalog import Platform
from lastword_shared.settings.accounts import Account
from lastword_shared.settings.fields import BaseUrl, Names, secret


def _member_ids(entries: tuple[str, ...]) -> tuple[str, ...]:
    users = tuple(word.strip("<@>") for entry in entries for word in entry.split())
    if not all(re.fullmatch(r"\*|[UW][A-Z0-9]{8,}", user) for user in users):
        raise ValueError(
            "takes member ids such as U012AB3CD, or *, and no @names or channels; "
            "the bot tells anyone who writes to it their id"
        )
    return users


_BOT_TOKEN = secret(
    r"xoxb-[A-Za-z0-9-]+", "must be the Bot User OAuth Token, which starts with xoxb-"
)
_APP_TOKEN = secret(r"xapp-[A-Za-z0-9-]+", "must be an app-level token, which starts with xapp-")
_SIGNING_SECRET = secret(
    r"(?!xox.-|xapp-)[!-~]+", "must be the Signing Secret under Basic Information, not a token"
)


class SlackSettings(Account):
    platform: Literal["slack"] = "slack"
    token: Annotated[SecretStr, _BOT_TOKEN]
    """The Bot User OAuth Token."""
    app_token: Annotated[SecretStr, _APP_TOKEN] | None = None
    """With it, questions come by Socket Mode."""
    signing_secret: Annotated[SecretStr, _SIGNING_SECRET] | None = None
    """With it, they come by the Events API."""
    api_url: BaseUrl = "https://slack.com/api"
    """The API's address."""
    allowed_users: Annotated[Names, AfterValidator(_member_ids)] = ()
    """Member ids."""

    def group_named(self, typed: str) -> str | None:
        found = re.fullmatch(r"(?:<#)?([CG][A-Z0-9]{8,})(?:\|[^>]*)?>?", typed)
        return found[1] if found else None


PLATFORM = Platform(
    SlackSettings,
    adapter="lastword_platforms.slack.send:SlackAdapter",
    source="lastword_platforms.slack.receive:SlackSource",
    identify="lastword_platforms.slack.client:identify",
    extra="slack",
    loggers=("slack_sdk",),
    heeds_guard=True,
    imports_slowly=True,
)

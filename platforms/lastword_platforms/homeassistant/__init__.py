"""Home Assistant, through its REST API."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, SecretStr

from lastword_shared.platform.catalog import Platform
from lastword_shared.settings.accounts import Account
from lastword_shared.settings.fields import BaseUrl, Names, secret

_TOKEN = secret(r"[!-~]+", "must be a long-lived access token, on one line")


def short_name(name: str) -> str:
    """Home Assistant shows a service or an entity with its domain, and people copy that."""
    return name.removeprefix("notify.")


def _targets(names: tuple[str, ...]) -> tuple[str, ...]:
    names = tuple(map(short_name, names))
    if not all(re.fullmatch(r"[a-z0-9_]+", name) for name in names):
        raise ValueError("takes names in the notify domain, such as notify.mobile_app_pixel")
    return names


class HomeAssistantSettings(Account):
    platform: Literal["homeassistant"] = "homeassistant"
    url: Annotated[BaseUrl, AfterValidator(lambda url: url.removesuffix("/api"))]
    """The server."""
    token: Annotated[SecretStr, _TOKEN]
    """A long-lived access token."""
    services: Annotated[Names, AfterValidator(_targets)] = ()
    """The notify services that may be called."""
    entities: Annotated[Names, AfterValidator(_targets)] = ()
    """The notify entities that may be sent to."""


PLATFORM = Platform(
    HomeAssistantSettings,
    adapter="lastword_platforms.homeassistant.send:HomeAssistantAdapter",
    heeds_guard=True,
)

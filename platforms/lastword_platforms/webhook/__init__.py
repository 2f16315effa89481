"""Signed webhooks."""

from typing import Literal

from pydantic import PositiveFloat

from lastword_shared.platform.catalog import Platform
from lastword_shared.settings.accounts import Account
from lastword_shared.settings.fields import EndpointUrl
from lastword_shared.settings.signing import SigningSecret


class WebhookSettings(Account):
    platform: Literal["webhook"] = "webhook"
    url: EndpointUrl
    """The endpoint that gets the answers."""
    secret: SigningSecret
    """The signing secret: 24 to 64 bytes in base64."""
    calls_per_second: PositiveFloat = 10
    """The rate of sending."""


PLATFORM = Platform(
    WebhookSettings,
    adapter="lastword_platforms.webhook.send:WebhookAdapter",
    heeds_guard=True,
)

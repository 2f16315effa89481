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
    secret: SigningSecret
    calls_per_second: PositiveFloat = 10


PLATFORM = Platform(
    WebhookSettings,
    adapter="lastword_platforms.webhook.send:WebhookAdapter",
    heeds_guard=True,
)

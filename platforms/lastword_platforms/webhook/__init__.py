"""Signed webhooks."""

import base64
from typing import Annotated, Literal

from pydantic import AfterValidator, PositiveFloat, SecretStr

from lastword_shared.platform.catalog import Platform
from lastword_shared.settings.accounts import Account
from lastword_shared.settings.fields import EndpointUrl


def signing_key(secret: SecretStr) -> bytes:
    encoded = secret.get_secret_value().strip().removeprefix("whsec_").rstrip("=")
    try:
        return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        return b""


def _secret(value: SecretStr) -> SecretStr:
    if not 24 <= len(signing_key(value)) <= 64:
        raise ValueError(
            "must be whsec_ and 24 to 64 bytes in base64; try `openssl rand -base64 32`"
        )
    return value


class WebhookSettings(Account):
    platform: Literal["webhook"] = "webhook"
    url: EndpointUrl
    secret: Annotated[SecretStr, AfterValidator(_secret)]
    calls_per_second: PositiveFloat = 10


PLATFORM = Platform(WebhookSettings, adapter="lastword_platforms.webhook.send:WebhookAdapter")

"""A secret of Standard Webhooks, and the headers that sign a request with it."""

import base64
import hmac
from typing import Annotated

from pydantic import AfterValidator, SecretStr

from lastword_shared import clock


def _key_of(secret: SecretStr) -> bytes:
    encoded = secret.get_secret_value().strip().removeprefix("whsec_").rstrip("=")
    try:
        return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        return b""


def _signing_secret(value: SecretStr) -> SecretStr:
    if not 24 <= len(_key_of(value)) <= 64:
        raise ValueError(
            "must be whsec_ and 24 to 64 bytes in base64; try `openssl rand -base64 32`"
        )
    return value


SigningSecret = Annotated[SecretStr, AfterValidator(_signing_secret)]


class Signer:
    """Signs with each of its secrets, so that a receiver may know any one of them."""

    def __init__(self, *secrets: SecretStr | None) -> None:
        self._keys = [_key_of(secret) for secret in secrets if secret]

    def headers(self, webhook_id: str, payload: bytes) -> dict[str, str]:
        now = str(int(clock.now()))
        signed = f"{webhook_id}.{now}.".encode() + payload
        digests = (base64.b64encode(hmac.digest(key, signed, "sha256")) for key in self._keys)
        return {
            "Content-Type": "application/json",
            "webhook-id": webhook_id,
            "webhook-timestamp": now,
            "webhook-signature": " ".join(f"v1,{digest.decode()}" for digest in digests),
        }

"""Encrypts the secrets that are kept in Redis, with LASTWORD_SECRET_KEY."""

import base64
import os
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from pydantic import SecretStr

from lastword_shared.errors import Disabled, SettingsError
from .schema import Settings

# The library takes 9 MB, so only a process that meets something sealed imports it.
if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_NONCE_BYTES = 12


def require_key(settings: Settings) -> SecretStr:
    if not settings.secret_key:
        raise Disabled(
            "accounts at run time are closed: set LASTWORD_SECRET_KEY, for example to the output "
            "of `openssl rand -base64 32`"
        )
    return settings.secret_key


def seal(settings: Settings, name: str, text: str) -> str:
    """Encrypts a text. It opens under this name only, so it cannot be moved to another."""
    nonce = os.urandom(_NONCE_BYTES)
    sealed = _cipher(require_key(settings)).encrypt(nonce, text.encode(), name.encode())
    return base64.b64encode(nonce + sealed).decode()


def unseal(settings: Settings, name: str, sealed: str) -> str:
    from cryptography.exceptions import InvalidTag

    for key in filter(None, (require_key(settings), settings.spare_secret_key)):
        with suppress(InvalidTag, ValueError):
            data = base64.b64decode(sealed)
            nonce, rest = data[:_NONCE_BYTES], data[_NONCE_BYTES:]
            return _cipher(key).decrypt(nonce, rest, name.encode()).decode()
    raise SettingsError(
        "it was sealed with another key, or has been altered: set the key that sealed it as "
        "LASTWORD_SPARE_SECRET_KEY, or add the account again"
    )


@cache
def _cipher(key: SecretStr) -> "AESGCM":
    """The key's text may be a phrase that someone chose, so each guess at it is made costly."""
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM
    from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

    derivation = Scrypt(salt=b"lastword accounts", length=32, n=2**15, r=8, p=1)
    return AESGCM(derivation.derive(key.get_secret_value().encode(errors="surrogateescape")))

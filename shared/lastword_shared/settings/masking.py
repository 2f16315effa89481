"""Finds the secrets in the settings, to hide them."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from pydantic import BaseModel, SecretStr
from pydantic_core import to_jsonable_python

from lastword_shared.settings.schema import Settings

MASK = "***"

_SECRET_WORD = r"[\w-]*(?:password|secret|token|key|sig|signature|auth|authorization)"
_IN_URL = re.compile(
    rf"(?P<before>://[^/?#:\s]*:(?=[^/?#\s]+@)|https?://(?=[^/?#:\s]+@)|[?&]{_SECRET_WORD}=)"
    r"(?P<secret>(?<==)[^&#\s]+|[^/?#\s]+(?=@))",
    re.IGNORECASE,
)


def masked(settings: Settings) -> dict[str, Any]:
    """The settings as JSON values, fit to print."""
    return _hide_all(settings, lambda secret: MASK)


def secrets_of(settings: Settings) -> set[str]:
    secrets: set[str] = set()

    def note(secret: str) -> str:
        # A library may print a password decoded, or a header's token without its scheme.
        secrets.update(
            (secret, unquote(secret), re.sub(r"(?i)^(bearer|basic|token) +", "", secret))
        )
        return MASK

    _hide_all(settings, note)
    return secrets - {""}


def _hide_all(settings: Settings, hide: Callable[[str], str]) -> dict[str, Any]:
    values = dict(settings)
    if settings.redis_url:  # where Redis is helps the reader, and only its password is secret
        values["redis_url"] = settings.redis_url.get_secret_value()
    return {name: _hidden(value, hide) for name, value in values.items()}


def _hidden(value: Any, hide: Callable[[str], str]) -> Any:
    match value:
        case SecretStr():
            return hide(value.get_secret_value())
        case str():
            return _IN_URL.sub(lambda found: found["before"] + hide(found["secret"]), value)
        case BaseModel() | dict():
            return {name: _hidden(item, hide) for name, item in dict(value).items()}
        case tuple() | list():
            return [_hidden(item, hide) for item in value]
        case _:
            return to_jsonable_python(value)

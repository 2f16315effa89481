"""Finds the secrets in the settings, to hide them."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from pydantic import BaseModel, SecretStr
from pydantic_core import to_jsonable_python

from lastword_shared.settings.schema import Settings

MASK = "***"

_WORD = r"[\w-]{0,40}(?:password|secret|token|key|signature|authorization)"
_LABEL = re.compile(_WORD, re.IGNORECASE)
_INSIDE = re.compile(
    rf"""(?P<before>
          ://[^/?#:\s]*:(?=[^/?#\s]+@)  # a URL's password
        | https?://(?=[^/?#:\s]+@)      # a token in place of its user
        | [?&]{_WORD}=                  # a parameter of its query
        | --{_WORD}[=\ ]                # a flag in a command
    )(?P<secret>(?<=[=\ ])[^&\s]+|[^/?#\s]+(?=@))""",
    re.IGNORECASE | re.VERBOSE,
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


def _hidden(value: Any, hide: Callable[[str], str], label: object = None) -> Any:
    """`label` is the value's key in free-form parameters, or the flag before it in a command."""
    match value:
        case SecretStr():
            return hide(value.get_secret_value())
        case str() if isinstance(label, str) and _LABEL.fullmatch(label):
            return hide(value)
        case str():
            return _INSIDE.sub(lambda found: found["before"] + hide(found["secret"]), value)
        case BaseModel():
            return {name: _hidden(item, hide) for name, item in value}
        case dict():
            return {name: _hidden(item, hide, name) for name, item in value.items()}
        case tuple() | list():
            flags = [None, *(item if str(item).startswith("--") else None for item in value)]
            return [_hidden(item, hide, flag) for flag, item in zip(flags, value, strict=False)]
        case _:
            return to_jsonable_python(value)

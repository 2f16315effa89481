"""Loads a platform's module on demand, so that a role imports only the SDKs that it needs."""

import importlib
from types import ModuleType

from lastword_shared.errors import SettingsError

_EXTRAS = {"slack_sdk": "slack", "discord": "discord"}


def import_platform(platform: str, module: str) -> ModuleType:
    try:
        return importlib.import_module(f"lastword_platforms.{platform}.{module}")
    except ModuleNotFoundError as error:
        if not (extra := _EXTRAS.get((error.name or "").partition(".")[0])):
            raise
        raise SettingsError(
            f'a {platform} account needs the "{extra}" extra: in the checkout, run '
            f'pip install ".[{extra}]"'
        ) from None

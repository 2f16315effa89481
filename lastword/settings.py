"""The whole of the settings: those of the roles, and a section for each platform."""

from typing import Any, cast

from pydantic import create_model

from lastword_shared.platform.catalog import Catalog
from lastword_shared.settings import Settings
from lastword_shared.settings.accounts import account_sections
from lastword_shared.settings.load import load

CATALOG = Catalog.installed()
_PARTS: Any = (Settings, account_sections(CATALOG.settings))
AllSettings = cast(type[Settings], create_model("Settings", __base__=_PARTS))


def load_settings() -> Settings:
    return load(AllSettings)

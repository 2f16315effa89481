"""A HomeAssistant account."""

from typing import Literal

from lastword_shared.settings.fields import Section


class HomeAssistantSettings(Section):
    platform: Literal["homeassistant"] = "homeassistant"

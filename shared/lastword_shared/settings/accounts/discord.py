"""A Discord account."""

from typing import Literal

from lastword_shared.settings.fields import Section


class DiscordSettings(Section):
    platform: Literal["discord"] = "discord"

"""A Signal account."""

from typing import Literal

from lastword_shared.settings.fields import Section


class SignalSettings(Section):
    platform: Literal["signal"] = "signal"

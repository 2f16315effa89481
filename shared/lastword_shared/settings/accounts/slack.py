"""A Slack account."""

from typing import Literal

from lastword_shared.settings.fields import Section


class SlackSettings(Section):
    platform: Literal["slack"] = "slack"

"""A Webhook account."""

from typing import Literal

from lastword_shared.settings.fields import Section


class WebhookSettings(Section):
    platform: Literal["webhook"] = "webhook"

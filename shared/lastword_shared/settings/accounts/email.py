"""A Email account."""

from typing import Literal

from lastword_shared.settings.fields import Section


class EmailSettings(Section):
    platform: Literal["email"] = "email"

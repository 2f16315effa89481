"""A GitHub account."""

from typing import Literal

from lastword_shared.settings.fields import Section


class GitHubSettings(Section):
    platform: Literal["github"] = "github"

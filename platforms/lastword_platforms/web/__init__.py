"""A chat in the browser, which lastword hosts itself."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from lastword_shared.platform.catalog import Platform
from lastword_shared.platform.hosted import HostedAccount
from lastword_shared.settings.fields import Names

_ORIGIN = re.compile(r"https?://(\*\.)?[a-z0-9-]+(\.[a-z0-9-]+)*(:[0-9]{1,5})?")


def _origins(typed: tuple[str, ...]) -> tuple[str, ...]:
    origins = tuple(origin.lower().rstrip("/") for part in typed for origin in part.split())
    if not all(map(_ORIGIN.fullmatch, origins)):
        raise ValueError(
            "takes origins with a scheme and no path, such as https://app.example.com, "
            "https://*.example.com or http://localhost:3000"
        )
    return origins


class WebSettings(HostedAccount):
    platform: Literal["web"] = "web"
    enabled: bool = False
    origins: Annotated[Names, AfterValidator(_origins)] = ()
    """The sites that may show the page in a frame."""
    title: Annotated[str, Field(min_length=1, max_length=64)] = "lastword"
    allowed_users: Names = ("*",)
    """Nobody gets in without a pass, so by default a pass is enough."""

    @property
    def is_enabled(self) -> bool:
        return self.enabled


PLATFORM = Platform(
    WebSettings,
    adapter="lastword_platforms.web.send:WebAdapter",
    source="lastword_platforms.web.receive:WebSource",
    heeds_guard=True,
)

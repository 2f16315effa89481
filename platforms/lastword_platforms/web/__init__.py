"""A chat in the browser, which lastword hosts itself."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from lastword_shared.errors import SettingsError
from lastword_shared.platform.catalog import Platform
from lastword_shared.platform.hosted import HostedAccount
from lastword_shared.settings.fields import Names
from .logo import checked_logo, load_logo

_ORIGIN = re.compile(r"https?://(\*\.)?[a-z0-9-]+(\.[a-z0-9-]+)*(:[0-9]{1,5})?")


def _origins(typed: tuple[str, ...]) -> tuple[str, ...]:
    origins = tuple(origin.lower().rstrip("/") for part in typed for origin in part.split())
    if not all(map(_ORIGIN.fullmatch, origins)):
        raise ValueError(
            "takes origins with a scheme and no path, such as https://app.example.com, "
            "https://*.example.com or http://localhost:3000"
        )
    return origins


def _colour(typed: str) -> str:
    if not (found := re.fullmatch(r"#?([0-9a-f]{3}|[0-9a-f]{6})", typed.strip().lower())):
        raise ValueError("takes three or six hex digits, such as #0a7d55")
    digits = found[1]
    return "#" + (digits if len(digits) == 6 else "".join(2 * digit for digit in digits))


class WebSettings(HostedAccount):
    platform: Literal["web"] = "web"
    enabled: bool = False
    """Whether the account exists. Ingress and delivery both need it."""
    origins: Annotated[Names, AfterValidator(_origins)] = ()
    """The sites that may embed the page."""
    title: Annotated[str, Field(min_length=1, max_length=64)] = "lastword"
    """The page's heading."""
    colour: Annotated[str, AfterValidator(_colour)] = "#3b5bdb"
    """The page's accent colour. Quote it in YAML."""
    logo: Annotated[str | Path, AfterValidator(checked_logo)] | None = None
    """A picture of up to 200 kB, as a file or a `data:` URL."""
    allowed_users: Names = ("*",)
    """The senders who may ask, if they have a pass."""

    @classmethod
    def in_our_words(cls, typed: dict[str, Any]) -> dict[str, Any]:
        """Takes `color` too, and tells of a colour that YAML has read as a comment."""
        typed = {"colour" if name == "color" else name: value for name, value in typed.items()}
        if typed.get("colour", "") is None:
            raise ValueError('colour is empty, since # starts a comment: write it as "#0a7d55"')
        return typed

    @property
    def is_enabled(self) -> bool:
        return self.enabled

    def findings(self) -> list[tuple[Literal["ok", "warning"], str]]:
        try:
            if self.logo:
                load_logo(self.logo)
        except SettingsError as error:
            return [("warning", f"the page has no logo, since {error}")]
        return []


PLATFORM = Platform(
    WebSettings,
    adapter="lastword_platforms.web.send:WebAdapter",
    source="lastword_platforms.web.receive:WebSource",
    heeds_guard=True,
)

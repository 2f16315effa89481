"""An entry of `hooks`: an endpoint that is told of the journal's events."""

import hashlib
import re
from collections import Counter
from typing import Annotated, Self, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from lastword_shared.model.address import ACCOUNT_PATTERN
from lastword_shared.model.journal import EventType
from .fields import EndpointUrl, Names, Section
from .signing import SigningSecret

EVENTS: tuple[str, ...] = get_args(EventType)
MAX_HOOKS = 20
SINK_PREFIX = "hook:"


def _hook_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII):
        raise ValueError("a hook's name has up to 64 ASCII letters, digits, _ . or -")
    return name


def _known_events(typed: tuple[str, ...]) -> tuple[str, ...]:
    """`turn.*` stands for each kind that starts so, and `*` for all."""
    events: list[str] = []
    for name in map(str.lower, typed):
        start = name.removesuffix("*")
        if not (
            found := [e for e in EVENTS if e == name or (start != name and e.startswith(start))]
        ):
            raise ValueError(f"there is no event {name[:40]!r}; there are {', '.join(EVENTS)}")
        events += found
    return tuple(dict.fromkeys(events))


def _account_names(typed: tuple[str, ...]) -> tuple[str, ...]:
    """An account need not exist, since one can be added at run time."""
    names = tuple(map(str.lower, typed))
    if not all(re.fullmatch(rf"\*|{ACCOUNT_PATTERN}", name) for name in names):
        raise ValueError("takes the names of accounts, such as telegram, and not those of chats")
    return names


def _not_empty(names: tuple[str, ...]) -> tuple[str, ...]:
    if not names:
        raise ValueError("is empty, so the hook would get nothing; leave it out to get all")
    return names


class HookSettings(Section):
    url: EndpointUrl
    """The endpoint."""
    secret: SigningSecret
    """The signing secret: `whsec_` and 24 to 64 bytes in base64."""
    spare_secret: SigningSecret | None = None
    """A second signing secret, for a rotation."""
    name: Annotated[str, AfterValidator(_hook_name)] = ""
    """The name of its backlog. Set it if the URL may change."""
    accounts: Annotated[Names, AfterValidator(_not_empty), AfterValidator(_account_names)] = ("*",)
    """The accounts whose events it gets."""
    events: Annotated[Names, AfterValidator(_not_empty), AfterValidator(_known_events)] = EVENTS
    """The events that it gets. `turn.*` works too."""
    timeout_seconds: Annotated[float, Field(gt=0, le=300)] = 15
    """How long a request may take."""

    @model_validator(mode="after")
    def _named_after_its_url(self) -> Self:
        """The name is the host and a digest. A password is left out, as it might be guessed."""
        if not self.name:
            url = urlsplit(self.url)
            place = url._replace(netloc=url.netloc.rpartition("@")[2]).geturl()
            host = re.sub(r"[^A-Za-z0-9.-]", "_", url.hostname or "")[:50]
            digest = hashlib.sha256(place.encode(errors="replace")).hexdigest()[:8]
            object.__setattr__(self, "name", f"{host}-{digest}")
        return self

    @property
    def sink_name(self) -> str:
        return SINK_PREFIX + self.name

    def takes(self, event: str, account: str) -> bool:
        return event in self.events and ("*" in self.accounts or account in self.accounts)


def _distinct(hooks: tuple[HookSettings, ...]) -> tuple[HookSettings, ...]:
    if len(hooks) > MAX_HOOKS:
        raise ValueError(f"has {len(hooks):,} hooks, and the limit is {MAX_HOOKS}")
    for name, count in Counter(hook.name for hook in hooks).items():
        if count > 1:
            raise ValueError(f"{count} hooks are called {name}; give each a `name` of its own")
    return hooks


Hooks = Annotated[tuple[HookSettings, ...], AfterValidator(_distinct)]

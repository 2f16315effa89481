"""Verifies what a hook received, and reads it as a typed event. See docs/hooks.md."""

import base64
import hmac
import json
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from dataclasses import fields as fields_of
from datetime import datetime
from typing import Any

from .values import LastwordError


class BadSignature(LastwordError, ValueError):
    """The request is not one that lastword has just signed with this secret."""


@dataclass(frozen=True, slots=True)
class Person:
    id: str = ""
    name: str = ""


@dataclass(frozen=True, slots=True)
class FileName:
    name: str = ""
    mime: str = ""


@dataclass(frozen=True, slots=True)
class Quote:
    kind: str = ""
    """It is `reply` or `forward`."""
    author: Person | None = None
    text: str = ""


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0


@dataclass(frozen=True, kw_only=True)
class HookEvent:
    """What every event has. One of a type that is newer than this client is only this."""

    id: str
    """It is the same each time that this event is sent."""
    type: str
    at: datetime
    account: str = ""
    chat: str = ""
    turn: str = ""
    sender: Person | None = None
    """Who wrote the turn's question."""
    is_erased: bool = False
    """Whether its turn was erased or had expired, so that it comes without words."""
    fields: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """All that the server sent, with any field that is newer than this client."""


@dataclass(frozen=True, kw_only=True)
class MessageReceived(HookEvent):
    text: str = ""
    files: tuple[FileName, ...] = ()
    quotes: tuple[Quote, ...] = ()
    is_paused: bool = False
    """Whether it came while the chat was paused, so that it waits for a person."""


@dataclass(frozen=True, kw_only=True)
class TurnEvent(HookEvent):
    status: str = ""
    source: str = ""
    author: str = ""
    """The name under which staff wrote it."""
    question: str = ""
    text: str = ""
    files: tuple[FileName, ...] = ()
    notice: str = ""
    usage: Usage = Usage()
    error: str = ""


class TurnDelivered(TurnEvent):
    """The chat shows the whole turn."""


class TurnFailed(TurnEvent):
    """The answer broke off. The notice that says so is then delivered like any turn."""


@dataclass(frozen=True, kw_only=True)
class TurnDead(TurnEvent):
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class ToolCalled(HookEvent):
    tool: str = ""
    call: str = ""


@dataclass(frozen=True, kw_only=True)
class PromptEvent(HookEvent):
    prompt: str = ""
    """It is the prompt's id."""
    tool: str = ""
    text: str = ""
    detail: str = ""
    choices: Mapping[str, str] = field(default_factory=dict)
    """The labels, by their ids."""
    expires_at: datetime | None = None


class PromptOpened(PromptEvent):
    """A turn waits for someone to decide."""


@dataclass(frozen=True, kw_only=True)
class PromptDecided(PromptEvent):
    outcome: str = ""
    means: str = ""
    choice: str = ""
    answer: str = ""
    """It is the answer, if that was given in words."""
    by: Person | None = None
    token: str = ""
    """The name of the token that decided."""


@dataclass(frozen=True, kw_only=True)
class FeedbackGiven(HookEvent):
    rating: str = ""
    """It is `up` or `down`, and replaces any that this person gave the turn before."""
    person: str = ""
    """The id of whoever rated it."""
    question: str = ""
    text: str = ""
    """It is the answer that was rated."""


@dataclass(frozen=True, kw_only=True)
class ChatPaused(HookEvent):
    means: str = ""
    token: str = ""
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class ChatResumed(HookEvent):
    means: str = ""
    token: str = ""


@dataclass(frozen=True, kw_only=True)
class PersonErased(HookEvent):
    person: str = ""


class ChatErased(HookEvent):
    """All of a chat was erased."""


class AccountErased(HookEvent):
    """All of an account's chats were erased."""


_TYPES: dict[str, type[HookEvent]] = {
    "message.received": MessageReceived,
    "turn.delivered": TurnDelivered,
    "turn.failed": TurnFailed,
    "turn.dead": TurnDead,
    "tool.called": ToolCalled,
    "prompt.opened": PromptOpened,
    "prompt.decided": PromptDecided,
    "feedback.given": FeedbackGiven,
    "chat.paused": ChatPaused,
    "chat.resumed": ChatResumed,
    "person.erased": PersonErased,
    "chat.erased": ChatErased,
    "account.erased": AccountErased,
}

_READERS: dict[str, Callable[[Any], object]] = {
    "at": datetime.fromisoformat,
    "expires_at": datetime.fromisoformat,
    "sender": lambda sent: _read(Person, sent),
    "by": lambda sent: _read(Person, sent),
    # A quotation's author is a person, and a turn's is a name.
    "author": lambda sent: sent if isinstance(sent, str) else _read(Person, sent),
    "usage": lambda sent: _read(Usage, sent),
    "files": lambda sent: tuple(_read(FileName, each) for each in sent),
    "quotes": lambda sent: tuple(_read(Quote, each) for each in sent),
}

Headers = Mapping[Any, Any] | Iterable[tuple[Any, Any]]


def verify_event(
    body: bytes | str,
    headers: Headers,
    secret: str | Sequence[str],
    *,
    tolerance: float = 300,
) -> HookEvent:
    """Returns the event in a hook's request, or raises `BadSignature`.

    `body` is the request's body as it came. `headers` may be a framework's own, a WSGI environ or
    ASGI's pairs. One of several secrets is enough. A request that was signed more than `tolerance`
    seconds from now is refused, since it may be a recording.
    """
    if not isinstance(body, str | bytes | bytearray | memoryview):
        raise TypeError("give the body as the bytes that came: parsed JSON cannot be verified")
    keys = [_key_of(each) for each in ([secret] if isinstance(secret, str) else secret)]
    payload = body.encode(errors="replace") if isinstance(body, str) else bytes(body)
    event_id, signed_at, signatures = _signed_headers(headers)
    if not (
        re.fullmatch(rb"\d{1,12}", signed_at) and abs(time.time() - int(signed_at)) <= tolerance
    ):
        raise BadSignature(
            f"webhook-timestamp is not within {tolerance:g} s of this machine's clock"
        )
    signed = b".".join((event_id, signed_at, payload))
    right = [b"v1," + base64.b64encode(hmac.digest(key, signed, "sha256")) for key in keys]
    if not any(hmac.compare_digest(one, other) for one in right for other in signatures.split()):
        raise BadSignature(
            "the signature is wrong: check the secret, and that the body is unchanged"
        )
    try:
        sent = json.loads(payload)
        event: HookEvent = _read(_TYPES.get(sent["type"], HookEvent), sent | {"fields": sent})
    except (ValueError, TypeError, KeyError, AttributeError):
        raise BadSignature("the request is signed, but it is no event of a hook") from None
    return event


def _key_of(secret: str) -> bytes:
    encoded = secret.strip().removeprefix("whsec_").rstrip("=")
    if not re.fullmatch(r"[A-Za-z0-9+/]{32,}", encoded) or len(encoded) % 4 == 1:
        raise ValueError("a hook's secret is whsec_ and at least 24 bytes in base64")
    return base64.b64decode(encoded + "==")


def _signed_headers(headers: Headers) -> list[bytes]:
    def as_bytes(text: object) -> bytes:
        return text if isinstance(text, bytes) else str(text).encode(errors="replace")

    found = {
        as_bytes(name).lower().replace(b"_", b"-").removeprefix(b"http-"): value
        for name, value in (headers.items() if hasattr(headers, "items") else headers)
    }
    names = b"webhook-id", b"webhook-timestamp", b"webhook-signature"
    if missing := [name for name in names if name not in found]:
        raise BadSignature(f"the request has no header {missing[0].decode()}")
    return [as_bytes(found[name]).strip() for name in names]


def _read(kind: Any, sent: Mapping[str, Any]) -> Any:
    """Makes a dataclass of the fields that it knows. A null leaves a field at its default."""
    known = {
        each.name: sent[each.name] for each in fields_of(kind) if sent.get(each.name) is not None
    }
    return kind(**{n: _READERS[n](v) if n in _READERS else v for n, v in known.items()})

"""Turns every response of Discord's HTTP API into an outcome."""

from dataclasses import dataclass, replace
from typing import Literal

from lastword_shared.protocol.address import Address
from lastword_shared.seam.adapter import (
    BadContent,
    BadCredentials,
    Done,
    Failed,
    Gone,
    Moved,
    Outcome,
    Permanent,
    Throttled,
    Unknown,
    Unsupported,
)
from lastword_shared.seam.http import Response, seconds
from lastword_shared.settings.masking import Scrubber

_NO_SUCH_ROUTE = 0
_UNKNOWN_CHANNEL = 10003
_UNKNOWN_MESSAGE = 10008
_SENDING_PAUSED = 40004
_BLOCKED_AT_THE_EDGE = 40333
_MISSING_ACCESS = 50001
_NOT_A_TEXT_CHANNEL = 50008
_ARCHIVED_THREAD = 50083
_NO_REPLY_WITHOUT_HISTORY = 160002
_LOCKED_THREAD = 160005
_CANNOT_MESSAGE_USER = (50007, 50278)
_NO_CHAT = (_UNKNOWN_CHANNEL, _MISSING_ACCESS, _NOT_A_TEXT_CHANNEL, *_CANNOT_MESSAGE_USER)


@dataclass(frozen=True, slots=True)
class Request:
    """What the meaning of a response depends on."""

    call: Literal["send", "file", "edit", "delete", "typing"]
    chat: Address


def classify(request: Request | None, response: Response | Failed | Unknown, token: str) -> Outcome:
    """`request` is None for the check of the credentials, which concerns no chat."""
    if not isinstance(response, Response):
        return response
    status, reply = response.status, response.fields()
    creates = request is not None and request.call in ("send", "file")
    if status == 204 and not creates:
        return Done()
    if status < 300 and str(reply.get("id")).isdecimal():
        return Done(str(reply["id"]) if creates else None)
    code, words = reply.get("code"), str(reply.get("message", "not from Discord's API"))
    reason = f"HTTP {status}: {Scrubber([token])(words)[:200]}"

    if status == 429:
        # One without the API's JSON is from Discord's edge, which bans a whole address.
        is_global = reply.get("global", True) is True or "X-RateLimit-Global" in response.headers
        return Throttled(seconds(reply.get("retry_after"), response.retry_after()), is_global)
    if status in (502, 503) and not creates:
        return Failed(reason)
    if status >= 500 or status < 300:
        return Unknown(reason)
    if status == 413:
        return Unsupported(reason)
    # These pass, and like a proxy's verdict they say nothing about the chat or the token.
    if not isinstance(code, int) or code in (_SENDING_PAUSED, _BLOCKED_AT_THE_EDGE):
        return Failed(reason)
    if status == 401 or (status, code) == (404, _NO_SUCH_ROUTE):
        return BadCredentials(f"{reason}; check the account's token and api_url")
    if request is None or status not in (400, 403, 404) or forbids_replies(response):
        return Failed(reason)
    return _refusal(request, status, code, f"{reason} (code {code})")


def forbids_replies(response: Response) -> bool:
    """Whether the same message would be taken if it were not a reply."""
    return response.status >= 400 and response.fields().get("code") == _NO_REPLY_WITHOUT_HISTORY


def _refusal(request: Request, status: int, code: int, reason: str) -> Outcome:
    if code == _UNKNOWN_MESSAGE:
        return Gone()
    if code == _ARCHIVED_THREAD and request.call in ("edit", "delete"):
        return Unsupported(reason)  # a new message opens the thread again
    if code in (_UNKNOWN_CHANNEL, _ARCHIVED_THREAD, _LOCKED_THREAD) and request.chat.thread:
        return Moved(replace(request.chat, thread=None), keeps_messages=code != _UNKNOWN_CHANNEL)
    if code in _NO_CHAT or (request.call == "send" and status != 400):
        return Permanent(reason)
    if status == 400 and request.call in ("send", "edit"):
        return BadContent(reason)
    return Unsupported(reason)

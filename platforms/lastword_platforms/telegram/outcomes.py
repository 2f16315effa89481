"""Turns every response of the Bot API into an outcome."""

import re
from dataclasses import dataclass, replace
from typing import Any

from lastword_platforms.telegram.settings import SUBSCRIBER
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

_NEW_MESSAGE = ("sendMessage", "sendRichMessage", "sendPhoto", "sendDocument")
# Every server has these, so a 404 means that the token or the server's address is wrong.
_ESSENTIAL = ("getMe", "sendMessage", "editMessageText")
# A 400 is told from another only by its description.
_GONE = re.compile(r"message to (edit|delete) not found|message_id_invalid")
_TOPIC_GONE = re.compile(r"thread not found|topic_(closed|deleted|id_invalid)")
_NOT_HERE = re.compile(
    r"can't be (edited|deleted)|no text in the message|draft_peer_invalid"
    r"|rights to send documents|chat_send_(docs|media)_forbidden"
)
_NO_PHOTOS = re.compile(r"rights to send photos|chat_send_photos_forbidden")
_NO_CHAT = re.compile(
    r"chat not found|not enough rights|no write access|need administrator rights|deactivated"
    r"|peer_id_invalid|chat_write_forbidden|chat_restricted|chat_send_plain_forbidden"
    r"|channel_private|user_is_blocked"
)
_BAD_CONTENT = re.compile(r"entit|too.long|empty|utf-8")
# Telegram quotes the URL or the markup that it objects to, which is message text.
_QUOTATION = re.compile(r"(?<!\w)['\"].*", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Request:
    """What the meaning of a response depends on."""

    method: str
    token: str
    chat: Address | None = None
    rich: bool = False


def classify(request: Request, response: Response | Failed | Unknown) -> Outcome:
    if not isinstance(response, Response):
        return response
    status, reply = response.status, response.fields()
    if reply.get("ok") is True:
        return _done(request, _field(reply.get("result"), "message_id"))
    description = _QUOTATION.sub("…", str(reply.get("description", "not from the Bot API")))
    reason = f"HTTP {status}: {Scrubber([request.token])(description)[:200]}"
    parameters = reply.get("parameters")

    if status == 429:
        return Throttled(seconds(_field(parameters, "retry_after"), response.retry_after()))
    if status in (502, 503) and request.method not in _NEW_MESSAGE:
        return Failed(reason)
    if status >= 500 or status < 300:
        return Unknown(reason)
    if status == 413:
        return BadContent(reason)
    if "description" not in reply:  # a proxy's verdict says nothing about the chat or the token
        return Failed(reason)
    if status == 404 and request.rich:
        return BadContent(reason)
    if status == 401 or (status == 404 and request.method in _ESSENTIAL):
        return BadCredentials(f"{reason}; check the account's token and api_url")
    if status == 404:
        return Unsupported(reason)
    if status not in (400, 403) or request.chat is None:
        return Failed(reason)
    if isinstance(supergroup := _field(parameters, "migrate_to_chat_id"), int):
        return Moved(Address(request.chat.account, str(supergroup)), keeps_messages=True)
    return Permanent(reason) if status == 403 else _bad_request(request, request.chat, reason)


def _done(request: Request, message_id: object) -> Outcome:
    if request.method not in _NEW_MESSAGE:
        return Done()
    if isinstance(message_id, int):
        return Done(str(message_id))
    return Unknown("the response has no message id")


def _bad_request(request: Request, chat: Address, reason: str) -> Outcome:
    words = reason.lower()
    if "message is not modified" in words:
        return Done()
    if _GONE.search(words):
        return Gone()
    if _TOPIC_GONE.search(words):
        if chat.thread is None or chat.thread.startswith(SUBSCRIBER):
            return Permanent(reason)
        return Moved(replace(chat, thread=None), keeps_messages="topic_closed" in words)
    if "message to be replied not found" in words:
        return Failed(reason)  # it went in mid-call; the next call is allowed to do without it
    if _NOT_HERE.search(words):
        return Unsupported(reason)
    if request.rich or _NO_PHOTOS.search(words):
        return BadContent(reason)
    if _NO_CHAT.search(words):
        return Permanent(reason)
    if request.method in (*_NEW_MESSAGE, "editMessageText") or _BAD_CONTENT.search(words):
        return BadContent(reason)
    return Unsupported(reason)


def _field(value: object, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None

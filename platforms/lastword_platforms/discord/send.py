"""The calls of Discord's HTTP API.

They skip discord.py. Its client waits for buckets, sleeps through a 429 of up to 30 s and repeats
a call that meets a 5xx, and has no switch for any of that, so the planner would not learn of them.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any, Literal

import aiohttp
import orjson
from cachetools import LRUCache

from lastword_shared import clock
from lastword_shared.codec import Json
from lastword_shared.model.address import Address
from lastword_shared.model.messages import File
from lastword_shared.model.offers import Link
from lastword_shared.model.receipts import CallKind
from lastword_shared.platform.adapter import (
    Adapter,
    BadContent,
    BadCredentials,
    Budget,
    Capabilities,
    Done,
    Failed,
    Gone,
    Moved,
    Origin,
    Outcome,
    Permanent,
    Throttled,
    Unknown,
    Unsupported,
)
from lastword_shared.platform.buttons import button_rows
from lastword_shared.platform.file_types import safe_name
from lastword_shared.platform.http import Http, Response, seconds
from lastword_shared.platform.mentions import markdown_name
from lastword_shared.settings.masking import Scrubber
from lastword_shared.text.body import Body, Button
from . import DiscordSettings
from .format import LAYOUT, content_of

REMEMBERED_CHANNELS = 10_000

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
class DiscordRequest:
    """What the meaning of a response depends on."""

    call: Literal["send", "file", "edit", "delete", "typing"]
    chat: Address


def classify(
    request: DiscordRequest | None, response: Response | Failed | Unknown, token: str
) -> Outcome:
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


def _refusal(request: DiscordRequest, status: int, code: int, reason: str) -> Outcome:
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


USER_AGENT = {"User-Agent": f"DiscordBot (lastword, {version('lastword')})"}
MOST_ROWS = 5
ROW_CHARACTERS = 60
"""A wider row of buttons reads better as a list."""

_CAPABILITIES = Capabilities(
    (LAYOUT,),
    edits=True,
    files=True,
    buttons=True,
    mentions=True,
    dedupe="key",
    edit_interval=1.4,
    typing_seconds=8,
)
_ID = re.compile(r"[0-9]{1,20}")
_SUPPRESS_EMBEDS = 4
_ROW, _BUTTON = 1, 2
_GREY, _LINK = 2, 5
# An edit needs these too: without them, Discord looks for mentions afresh.
_QUIET = {"allowed_mentions": {"parse": []}, "flags": _SUPPRESS_EMBEDS}


class DiscordAdapter(Adapter):
    def __init__(self, account: DiscordSettings) -> None:
        self._token = account.token.get_secret_value()
        self._http = Http(
            account.api_url,
            {"Authorization": f"Bot {self._token}"} | USER_AGENT,
            guard=account.guard,
        )
        # The burst and a second's refill add up to the limit.
        burst = max(1, account.calls_per_second * 0.2)
        self._bot = Budget("bot", account.calls_per_second * 0.8, burst, min(burst / 2, burst - 1))
        self._spent_until: dict[tuple[str, str], float] = {}
        self._no_replies_in = LRUCache[str, bool](REMEMBERED_CHANNELS)

    def capabilities(self, chat: Address) -> Capabilities:
        return _CAPABILITIES

    def budgets(self, chat: Address, call: CallKind) -> Sequence[Budget]:
        # Each route has a bucket in each channel, usually of 5 calls in 5 s. This allows no sixth.
        return Budget(f"{call}:{_channel(chat)}", 0.75, 2, reserve=1), self._bot

    async def send(self, chat: Address, body: Body, origin: Origin) -> Outcome:
        fields = self._new_message(chat, origin) | _content(body)
        return await self._call(DiscordRequest("send", chat), "POST", "messages", json=fields)

    async def send_file(self, chat: Address, file: File, origin: Origin) -> Outcome:
        form = _form(self._new_message(chat, origin), file)
        return await self._call(DiscordRequest("file", chat), "POST", "messages", data=form)

    async def edit(self, chat: Address, message_id: str, body: Body) -> Outcome:
        path, fields = f"messages/{int(message_id)}", _QUIET | _content(body)
        return await self._call(DiscordRequest("edit", chat), "PATCH", path, json=fields)

    async def delete(self, chat: Address, message_id: str) -> Outcome:
        path = f"messages/{int(message_id)}"
        return await self._call(DiscordRequest("delete", chat), "DELETE", path)

    async def typing(self, chat: Address) -> Outcome:
        return await self._call(DiscordRequest("typing", chat), "POST", "typing")

    async def check(self) -> Outcome:
        return classify(None, await self._http.request("GET", "/users/@me"), self._token)

    async def close(self) -> None:
        await self._http.close()

    def _new_message(self, chat: Address, origin: Origin) -> Json:
        fields: Json = _QUIET | {"nonce": origin.key, "enforce_nonce": True}
        may_reply = _channel(chat) not in self._no_replies_in
        if may_reply and not origin.page and _ID.fullmatch(origin.reply_to):
            reference = {"message_id": origin.reply_to, "fail_if_not_exists": False}
            fields["message_reference"] = reference
        return fields

    async def _call(
        self, request: DiscordRequest, method: str, path: str, **content: Any
    ) -> Outcome:
        channel = _channel(request.chat)
        if not (_ID.fullmatch(channel) and _ID.fullmatch(request.chat.chat)):
            return Permanent("a Discord chat is the numeric id of a channel, and so is a thread")
        bucket = channel, f"{method} {path.partition('/')[0]}"
        if (wait := self._spent_until.get(bucket, 0) - clock.monotonic()) > 0:
            return Throttled(wait)
        response = await self._http.request(method, f"/channels/{channel}/{path}", **content)
        if isinstance(response, Response):
            self._note_if_spent(bucket, response)
            if forbids_replies(response):
                self._no_replies_in[channel] = True
        return classify(request, response, self._token)

    def _note_if_spent(self, bucket: tuple[str, str], response: Response) -> None:
        """Spares the next call its 429, too many of which get the machine's address banned."""
        if response.headers.get("X-RateLimit-Remaining") == "0":
            now, wait = clock.monotonic(), response.headers.get("X-RateLimit-Reset-After")
            still_spent = {other: at for other, at in self._spent_until.items() if at > now}
            self._spent_until = still_spent | {bucket: now + seconds(wait, 0)}


def _channel(chat: Address) -> str:
    """To the API, a thread is a channel of its own."""
    return chat.thread or chat.chat


def _content(body: Body) -> Json:
    """An edit keeps the buttons unless it names others, so an empty list is sent too."""
    rows = [
        {"type": _ROW, "components": list(map(_button, row))}
        for row in button_rows(body, ROW_CHARACTERS, MOST_ROWS)
    ]
    fields: Json = {"content": content_of(body), "components": rows}
    if body.mentions:
        alerted = list(dict.fromkeys(each.id for each in body.mentions if _is_user_id(each.id)))
        names = (f"<@{p.id}>" if p.id in alerted else markdown_name(p) for p in body.mentions)
        fields["content"] = f"{', '.join(names)}\n{fields['content']}"
        fields["allowed_mentions"] = {"parse": [], "users": alerted}
    return fields


def _button(button: Link | Button) -> Json:
    if isinstance(button, Link):
        return {"type": _BUTTON, "style": _LINK, "label": button.label, "url": button.url}
    return {"type": _BUTTON, "style": _GREY, "label": button.label, "custom_id": button.value}


def _is_user_id(text: str) -> bool:
    return bool(_ID.fullmatch(text)) and 0 < int(text) < 2**63


def _form(fields: Json, file: File) -> aiohttp.FormData:
    # Discord does not undo the quoting of the brackets in a field's name.
    form = aiohttp.FormData(quote_fields=False)
    filename = safe_name(file)
    payload = orjson.dumps(fields | {"attachments": [{"id": 0, "filename": filename}]})
    form.add_field("payload_json", payload.decode(), content_type="application/json")
    form.add_field("files[0]", file.data, filename=filename)
    return form

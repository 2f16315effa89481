"""Writes to rooms. A send's key is its transaction id, so the homeserver drops a repeat."""

import asyncio
import secrets
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from functools import partial
from typing import Literal

from lastword_shared.codec import Json, dig
from lastword_shared.errors import Unavailable
from lastword_shared.model.address import Address
from lastword_shared.model.messages import File
from lastword_shared.model.notes import Notes
from lastword_shared.model.receipts import CallKind
from lastword_shared.notices import Notice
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
from lastword_shared.platform.file_types import UNKNOWN_TYPE, safe_mime, safe_name
from lastword_shared.platform.http import Response, by_status
from lastword_shared.platform.inbound import FetchFailed
from lastword_shared.text.body import Body
from . import MatrixSettings, room_id, thread_root_id
from .client import (
    ENCRYPTED,
    MESSAGE,
    WHOAMI,
    CallFailed,
    Homeserver,
    describe,
    error_code,
    room_path,
    wait_of,
)
from .encryption.attachments import encrypt_file
from .encryption.records import CannotEncrypt
from .encryption.writing import Writing
from .format import LAYOUT, content_of, edit_of

Action = Literal["send", "edit", "delete", "upload", "typing", "check"]

_RESULT_FIELDS = dict.fromkeys(("send", "edit", "delete"), "event_id")
_RESULT_FIELDS |= {"upload": "content_uri", "check": "user_id"}
# These come with a 403, but are about the bot's user or its server, and not about the room.
_ACCOUNT_ERRORS = (
    "M_CONSENT_NOT_GIVEN",
    "M_RESOURCE_LIMIT_EXCEEDED",
    "M_USER_DEACTIVATED",
    "M_USER_SUSPENDED",
)


def classify(
    action: Action, response: Response | Failed | Unknown, chat: Address | None = None
) -> Outcome:
    """`Done` holds the id of what was made: an event, or an upload."""
    if not isinstance(response, Response):
        return response
    if response.status == 200:
        if action not in _RESULT_FIELDS:
            return Done()
        if result := dig(response.fields(), str, _RESULT_FIELDS[action]):
            return Done(result)
        return Failed("the response is not a homeserver's; check the account's homeserver")
    code, reason = error_code(response), describe(response)
    if response.status == 429:
        return Throttled(wait_of(response), whole_account=action != "typing")
    if code in _ACCOUNT_ERRORS:
        return BadCredentials(f"{reason}; ask the administrator of the homeserver")
    if code == "M_UNRECOGNIZED" or (response.status == 404 and not code):
        return Failed(f"{reason}; check the account's homeserver")
    if code and chat and response.status in (400, 403, 404):
        return _refusal(action, response, chat)
    return by_status(response, check="token", wait=5)


async def _outcome_of(write: Awaitable[Outcome], chat: Address) -> Outcome:
    """A write raises only while it finds out whether and how to encrypt, and has shown nothing."""
    try:
        return await write
    except CannotEncrypt as problem:
        return Permanent(f"the room is encrypted, and nothing was sent: {problem}")
    except (FetchFailed, Unavailable) as failure:
        if isinstance(failure, CallFailed):
            if failure.status == 429:
                return Throttled(failure.wait)
            if failure.status in (401, 403) and error_code(failure.response):
                return classify("send", failure.response, chat)
        return Failed(f"could not learn whether or how to encrypt for the room: {failure}")


def _refusal(action: Action, response: Response, chat: Address) -> Outcome:
    reason = describe(response)
    if action not in ("send", "edit"):
        return Unsupported(reason)
    if response.status != 400:
        return Permanent(f"{reason}: the bot is not in this room, or may not write there")
    # Synapse has no code of its own for a relation to an event that cannot take one.
    if error_code(response) == "M_UNKNOWN":
        if action == "edit":
            return Gone()
        if chat.thread:
            return Moved(Address(chat.account, chat.chat), keeps_messages=True)
    return BadContent(reason)


_CAPABILITIES = Capabilities(
    (LAYOUT,), edits=True, files=True, mentions=True, dedupe="key", typing_seconds=4
)
# A message does not end the typing indicator, so it is set to lapse soon after its renewal is due.
_TYPING = {"typing": True, "timeout": 5000}
_MESSAGE_TYPES = {"image": "m.image", "audio": "m.audio", "video": "m.video"}


class MatrixAdapter(Adapter):
    def __init__(self, account: MatrixSettings, notes: Notes) -> None:
        self._server = Homeserver(account)
        self._encryption = Writing(self._server, account, notes)
        # The server has one allowance for all that a user writes. Ingress spends some on joining.
        burst = max(1, account.message_burst - 1)
        self._messages = Budget("messages", account.messages_per_second * 0.95, burst, burst // 2)

    def capabilities(self, chat: Address) -> Capabilities:
        return _CAPABILITIES

    def budgets(self, chat: Address, call: CallKind) -> Sequence[Budget]:
        return (Budget("typing", 10, 20) if call == "typing" else self._messages,)

    async def send(self, chat: Address, body: Body, origin: Origin) -> Outcome:
        # This notice is for a device that gets no other key, so it goes as the bare sentence.
        is_public = body.text == origin.wording.say(Notice("matrix.unverified"))
        content = content_of(Body(body.text) if is_public else body) | _relation(chat, origin)
        return await _outcome_of(self._write("send", chat, content, origin.key, is_public), chat)

    async def send_file(self, chat: Address, file: File, origin: Origin) -> Outcome:
        return await _outcome_of(self._write_file(chat, file, origin), chat)

    async def edit(self, chat: Address, message_id: str, body: Body) -> Outcome:
        content = edit_of(body, message_id)
        outcome = await _outcome_of(self._write("edit", chat, content, secrets.token_hex(12)), chat)
        if not isinstance(outcome, Done):
            return outcome
        # A server accepts an edit of a deleted message, which no client then shows.
        with suppress(FetchFailed):
            if (await self._server.event(room_id(chat), message_id)).is_redacted:
                return Gone()
        return Done(message_id)

    async def delete(self, chat: Address, message_id: str) -> Outcome:
        return await self._put("delete", chat, {}, "redact", message_id, secrets.token_hex(12))

    async def typing(self, chat: Address) -> Outcome:
        try:
            user_id = await self._server.user_id()
        except FetchFailed as failure:
            return Failed(str(failure))
        return await self._put("typing", chat, dict(_TYPING), "typing", user_id)

    async def check(self) -> Outcome:
        return classify("check", await self._server.http.request("GET", WHOAMI))

    async def warnings(self) -> list[str]:
        problem = await self._encryption.problem()
        return [f"encrypted rooms: {problem}"] if problem else []

    async def close(self) -> None:
        await self._server.http.close()

    async def _write(
        self, action: Action, chat: Address, content: Json, key: str, is_public: bool = False
    ) -> Outcome:
        if (rules := await self._encryption.rules_of(chat)) is None:
            return await self._put(action, chat, content, "send", MESSAGE, key)
        if "url" in content:
            return Failed("the room became encrypted while a file was uploaded")
        encrypted = await self._encryption.encrypt(chat, rules, content, is_public)
        return await self._put(action, chat, encrypted, "send", ENCRYPTED, key)

    async def _write_file(self, chat: Address, file: File, origin: Origin) -> Outcome:
        name, mime = safe_name(file), safe_mime(file)
        if await self._encryption.rules_of(chat) is None:
            upload, sealed = await self._upload(chat, file.data, mime, filename=name), None
        else:
            ciphertext, sealed = await asyncio.to_thread(encrypt_file, file.data)
            upload = await self._upload(chat, ciphertext, UNKNOWN_TYPE)
        if not isinstance(upload, Done):
            # An upload shows nothing in the room, whatever came of it.
            return Failed(upload.reason) if isinstance(upload, Unknown) else upload
        place: Json = {"url": upload.message_id}
        content: Json = {
            "msgtype": _MESSAGE_TYPES.get(mime.partition("/")[0], "m.file"),
            "body": name,
            "filename": name,
            "info": {"mimetype": mime, "size": len(file.data)},
            "m.mentions": {},
        }
        content |= {"file": sealed | place} if sealed else place
        return await self._write("send", chat, content | _relation(chat, origin), origin.key)

    async def _upload(self, chat: Address, data: bytes, mime: str, **params: str) -> Outcome:
        post = partial(self._server.http.request, "POST", "/media/v3/upload", data=data)
        return classify("upload", await post(params=params, headers={"Content-Type": mime}), chat)

    async def _put(self, action: Action, chat: Address, content: Json, *parts: str) -> Outcome:
        path = room_path(room_id(chat), *parts)
        return classify(action, await self._server.http.request("PUT", path, json=content), chat)


def _relation(chat: Address, origin: Origin) -> Json:
    """Puts a message in its thread, and makes an answer's first page a reply to the question."""
    question = origin.reply_to if origin.reply_to.startswith("$") else ""
    relation: Json = {}
    if root := thread_root_id(chat):
        relation = {"rel_type": "m.thread", "event_id": root, "is_falling_back": True}
        relation["m.in_reply_to"] = {"event_id": question or root}
    elif question and not origin.page:
        relation["m.in_reply_to"] = {"event_id": question}
    return {"m.relates_to": relation} if relation else {}

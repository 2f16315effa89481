"""Writes to rooms. A send's key is its transaction id, so the homeserver drops a repeat."""

import secrets
from collections.abc import Sequence
from contextlib import suppress

from lastword_platforms.matrix.client import WHOAMI, Homeserver, room_path
from lastword_platforms.matrix.format import LAYOUT, content_of
from lastword_platforms.matrix.ids import room_id, thread_root_id
from lastword_platforms.matrix.outcomes import Action, bar_to_plain_text, classify
from lastword_platforms.matrix.settings import MatrixSettings
from lastword_shared.protocol.address import Address
from lastword_shared.protocol.messages import File
from lastword_shared.seam.adapter import (
    Adapter,
    Call,
    Capabilities,
    Done,
    Failed,
    Gone,
    Origin,
    Outcome,
    Unknown,
)
from lastword_shared.seam.attachments import safe_mime, safe_name
from lastword_shared.seam.budget import Budget
from lastword_shared.seam.inbound import FetchFailed
from lastword_shared.text.body import Body

_CAPABILITIES = Capabilities((LAYOUT,), edits=True, files=True, dedupe="key", typing_seconds=4)
# A message does not end the typing indicator, so it is set to lapse soon after its renewal is due.
_TYPING = {"typing": True, "timeout": 5000}
_MESSAGE_TYPES = {"image": "m.image", "audio": "m.audio", "video": "m.video"}

Content = dict[str, object]


class MatrixAdapter(Adapter):
    def __init__(self, account: MatrixSettings) -> None:
        self._server = Homeserver(account)
        # The server has one allowance for all that a user writes. Ingress spends some on joining.
        burst = max(1, account.message_burst - 1)
        self._messages = Budget("messages", account.messages_per_second * 0.95, burst, burst // 2)

    def capabilities(self, chat: Address) -> Capabilities:
        return _CAPABILITIES

    def budgets(self, chat: Address, call: Call) -> Sequence[Budget]:
        return (Budget("typing", 10, 20) if call == "typing" else self._messages,)

    async def send(self, chat: Address, body: Body, origin: Origin) -> Outcome:
        content = content_of(body) | _relation(chat, origin)
        return await self._write("send", chat, content, origin.key)

    async def send_file(self, chat: Address, file: File, origin: Origin) -> Outcome:
        if bar := await self._bar_to_plain_text(chat):
            return bar
        name, mime = safe_name(file), safe_mime(file)
        response = await self._server.http.request(
            "POST",
            "/media/v3/upload",
            data=file.data,
            params={"filename": name},
            headers={"Content-Type": mime},
        )
        upload = classify("upload", response, chat)
        if not isinstance(upload, Done):
            # An upload shows nothing in the room, whatever came of it.
            return Failed(upload.reason) if isinstance(upload, Unknown) else upload
        content: Content = {
            "msgtype": _MESSAGE_TYPES.get(mime.partition("/")[0], "m.file"),
            "body": name,
            "filename": name,
            "url": upload.message_id,
            "info": {"mimetype": mime, "size": len(file.data)},
            "m.mentions": {},
        }
        return await self._write("send", chat, content | _relation(chat, origin), origin.key)

    async def edit(self, chat: Address, message_id: str, body: Body) -> Outcome:
        new = content_of(body)
        content: Content = {
            "msgtype": new["msgtype"],
            "body": f"* {new['body']}",
            "m.mentions": {},
            "m.new_content": new,
            "m.relates_to": {"rel_type": "m.replace", "event_id": message_id},
        }
        outcome = await self._write("edit", chat, content, secrets.token_hex(12))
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

    async def close(self) -> None:
        await self._server.http.close()

    async def _write(self, action: Action, chat: Address, content: Content, key: str) -> Outcome:
        bar = await self._bar_to_plain_text(chat)
        return bar or await self._put(action, chat, content, "send", "m.room.message", key)

    async def _bar_to_plain_text(self, chat: Address) -> Outcome | None:
        """A homeserver takes plain text in an encrypted room, and a room can become encrypted at
        any moment. So this is asked before each write."""
        path = room_path(room_id(chat), "state", "m.room.encryption")
        return bar_to_plain_text(await self._server.http.request("GET", path), chat)

    async def _put(self, action: Action, chat: Address, content: Content, *parts: str) -> Outcome:
        path = room_path(room_id(chat), *parts)
        return classify(action, await self._server.http.request("PUT", path, json=content), chat)


def _relation(chat: Address, origin: Origin) -> Content:
    """Puts a message in its thread, and makes an answer's first page a reply to the question."""
    question = origin.reply_to if origin.reply_to.startswith("$") else ""
    relation: Content = {}
    if root := thread_root_id(chat):
        relation = {"rel_type": "m.thread", "event_id": root, "is_falling_back": True}
        relation["m.in_reply_to"] = {"event_id": question or root}
    elif question and not origin.page:
        relation["m.in_reply_to"] = {"event_id": question}
    return {"m.relates_to": relation} if relation else {}

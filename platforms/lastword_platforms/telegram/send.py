"""The Bot API's calls. They skip aiogram, which would cost five times the CPU for each edit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import aiohttp
import orjson

from lastword_shared.codec import Json, as_object
from lastword_shared.model.address import Address
from lastword_shared.model.messages import File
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
from lastword_shared.platform.file_types import safe_name
from lastword_shared.platform.http import Http, Response, seconds
from lastword_shared.platform.mentions import RefusedMentions
from lastword_shared.settings.masking import Scrubber
from lastword_shared.text.body import Body, Layout
from . import GENERAL_TOPIC, SUBSCRIBER, TelegramSettings, draft_id
from . import format as rich
from .content import content, is_user_id, keyboard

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
_NO_SUCH_USER = re.compile(r"entity_mention_user_invalid|user not found", re.IGNORECASE)
_BAD_CONTENT = re.compile(r"entit|too.long|empty|utf-8")
# Telegram quotes the URL or the markup that it objects to, which is message text.
_QUOTATION = re.compile(r"(?<!\w)['\"].*", re.DOTALL)


@dataclass(frozen=True, slots=True)
class BotRequest:
    """What the meaning of a response depends on."""

    method: str
    token: str
    chat: Address | None = None
    rich: bool = False


def classify(request: BotRequest, response: Response | Failed | Unknown) -> Outcome:
    if not isinstance(response, Response):
        return response
    status, reply = response.status, response.fields()
    if reply.get("ok") is True:
        return _done(request, as_object(reply.get("result")).get("message_id"))
    description = _QUOTATION.sub("…", str(reply.get("description", "not from the Bot API")))
    reason = f"HTTP {status}: {Scrubber([request.token])(description)[:200]}"
    parameters = as_object(reply.get("parameters"))

    if status == 429:
        return Throttled(seconds(parameters.get("retry_after"), response.retry_after()))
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
    if isinstance(supergroup := parameters.get("migrate_to_chat_id"), int):
        return Moved(Address(request.chat.account, str(supergroup)), keeps_messages=True)
    return Permanent(reason) if status == 403 else _bad_request(request, request.chat, reason)


def _done(request: BotRequest, message_id: object) -> Outcome:
    if request.method not in _NEW_MESSAGE:
        return Done()
    if isinstance(message_id, int):
        return Done(str(message_id))
    return Unknown("the response has no message id")


def _bad_request(request: BotRequest, chat: Address, reason: str) -> Outcome:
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


PHOTO_TYPES = ("image/jpeg", "image/png", "image/webp")
PHOTO_BYTES = 10_000_000

_LAYOUTS = (Layout("spans", 4096), Layout("spans", 3000))
_CHAT = re.compile(r"-?[0-9]{1,18}|@\w{4,32}")
_NO_PREVIEW = {"link_preview_options": {"is_disabled": True}}


class TelegramAdapter(Adapter):
    def __init__(self, account: TelegramSettings) -> None:
        self._token = account.token.get_secret_value()
        self._http = Http(f"{account.api_url}/bot{self._token}/", guard=account.guard)
        layouts = (rich.LAYOUT, *_LAYOUTS) if account.rich_messages else _LAYOUTS
        self._group = Capabilities(
            layouts,
            edits=True,
            files=True,
            buttons=True,
            mentions=True,
            edit_interval=3,
            typing_seconds=4,
        )
        self._private = replace(self._group, drafts=True, edit_interval=1)
        burst = max(1, account.calls_per_second * 0.6)
        self._bot = Budget("bot", account.calls_per_second, burst, min(burst / 2, burst - 1))
        self._refused_mentions = RefusedMentions()

    def capabilities(self, chat: Address) -> Capabilities:
        if _is_subscriber(chat):  # Telegram has no typing indicator there.
            return replace(self._group, typing_seconds=0)
        return self._private if _is_private(chat) else self._group

    def budgets(self, chat: Address, call: CallKind) -> Sequence[Budget]:
        if call in ("draft", "typing"):
            # Drafts travel as typing actions, of which a chat takes 40 in 30 s.
            actions = Budget(f"action:{chat.chat}", 1.2, 3)
            return (actions, self._bot) if call == "draft" else (actions,)
        per_second, burst = (1, 2.5) if _is_private(chat) else (20 / 60, 3)
        return Budget(f"chat:{chat.chat}", per_second, burst, reserve=1), self._bot

    async def send(self, chat: Address, body: Body, origin: Origin) -> Outcome:
        fields = keyboard(body) | _topic(chat) | _reply(origin)
        if body.markup == "markdown":
            return await self._write("sendRichMessage", chat, body, fields)
        return await self._write("sendMessage", chat, body, fields | _NO_PREVIEW)

    async def send_file(self, chat: Address, file: File, origin: Origin) -> Outcome:
        # Telegram judges a photo's dimensions, and one that it rejects comes back as a document.
        is_photo = file.mime in PHOTO_TYPES and len(file.data) <= PHOTO_BYTES
        method, name = ("sendPhoto", "photo") if is_photo else ("sendDocument", "document")
        return await self._call(method, chat, _topic(chat) | _reply(origin) | {name: file})

    async def edit(self, chat: Address, message_id: str, body: Body) -> Outcome:
        # An edit that names no keyboard removes the one that the message has.
        fields = {"message_id": int(message_id)} | keyboard(body)
        return await self._write("editMessageText", chat, body, fields | _NO_PREVIEW)

    async def delete(self, chat: Address, message_id: str) -> Outcome:
        return await self._call("deleteMessage", chat, {"message_id": int(message_id)})

    async def draft(self, chat: Address, body: Body, turn: str) -> Outcome:
        method = "sendRichMessageDraft" if body.markup == "markdown" else "sendMessageDraft"
        fields = {"draft_id": draft_id(turn), "can_stop": True} | _topic(chat)
        return await self._write(method, chat, body, fields)

    async def typing(self, chat: Address) -> Outcome:
        return await self._call("sendChatAction", chat, {"action": "typing"} | _topic(chat))

    async def check(self) -> Outcome:
        response = await self._http.request("POST", "getMe")
        return classify(BotRequest("getMe", self._token), response)

    async def close(self) -> None:
        await self._http.close()

    async def _write(self, method: str, chat: Address, body: Body, fields: Json) -> Outcome:
        allowed = self._refused_mentions.allow(chat, body.mentions)
        alerted = [person for person in allowed if is_user_id(person.id)]
        fields = fields | content(body, alerted, in_group=not _is_private(chat))
        outcome = await self._call(method, chat, fields)
        if alerted and isinstance(outcome, BadContent) and _NO_SUCH_USER.search(outcome.reason):
            self._refused_mentions.note(chat, alerted)  # Telegram does not say which it was.
            return Failed(outcome.reason)
        return outcome

    async def _call(self, method: str, chat: Address, fields: Json) -> Outcome:
        if not _CHAT.fullmatch(chat.chat):
            return Permanent("a Telegram chat is a numeric id or an @channel")
        if chat.thread and not _is_id(chat.thread.removeprefix(SUBSCRIBER)):
            return Permanent("a Telegram topic is a numeric id")
        fields = {"chat_id": chat.chat if chat.chat[0] == "@" else int(chat.chat)} | fields
        has_file = method in ("sendPhoto", "sendDocument")
        request: Json = {"data": _form(fields)} if has_file else {"json": fields}
        response = await self._http.request("POST", method, **request)
        return classify(BotRequest(method, self._token, chat, "rich_message" in fields), response)


def _is_private(chat: Address) -> bool:
    return chat.chat.isdecimal()


def _is_subscriber(chat: Address) -> bool:
    return (chat.thread or "").startswith(SUBSCRIBER)


def _is_id(text: str) -> bool:
    return text.isdecimal() and len(text) <= 18


def _topic(chat: Address) -> Json:
    if chat.thread and _is_id(chat.thread) and chat.thread != GENERAL_TOPIC:
        return {"message_thread_id": int(chat.thread)}
    if _is_subscriber(chat) and _is_id(topic := str(chat.thread).removeprefix(SUBSCRIBER)):
        return {"direct_messages_topic_id": int(topic)}
    return {}


def _reply(origin: Origin) -> Json:
    if origin.page or not _is_id(origin.reply_to):
        return {}
    target = {"message_id": int(origin.reply_to), "allow_sending_without_reply": True}
    return {"reply_parameters": target}


def _form(fields: Json) -> aiohttp.FormData:
    # Quoting would show a name in another script as percent signs.
    form = aiohttp.FormData(quote_fields=False)
    for name, value in fields.items():
        if isinstance(value, File):
            form.add_field(name, value.data, filename=safe_name(value))
        else:
            form.add_field(name, value if isinstance(value, str) else orjson.dumps(value).decode())
    return form

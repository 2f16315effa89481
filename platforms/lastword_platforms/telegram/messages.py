"""Turns an update into a message, an edit or a press."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from aiogram import types
from aiogram.types import MessageEntity
from pydantic import ValidationError

from lastword_shared.codec import Json, dig
from lastword_shared.model.address import Address, Person, Place
from lastword_shared.platform.cards import (
    contact_card,
    location_card,
    poll_card,
    unreadable_card,
    with_cards,
)
from lastword_shared.platform.inbound import (
    COMMANDS,
    Addressed,
    Choose,
    Edit,
    GroupMoved,
    Inbound,
    Message,
    Press,
    Quote,
    RemoteFile,
    StopDraft,
    TooLarge,
    UnreadableKind,
)
from lastword_shared.text.body import utf16_length
from . import AS_CHAT, GENERAL_TOPIC, SUBSCRIBER, draft_id
from .client import BotClient

log = logging.getLogger(__name__)

_VCARD_DETAIL = re.compile(r"^(?:\w+\.)?(?:TEL|EMAIL|ORG|URL)\b[^:\n]*:([^\r\n]*)", re.MULTILINE)
_MARKS = {"bold": "**", "italic": "*", "strikethrough": "~~", "code": "`"}


def as_markdown(text: str, entities: Sequence[MessageEntity] | None, cut: slice = slice(0)) -> str:
    """`cut` is a part of the text to leave out. Marks that the person typed stay as they are."""
    # Entities count UTF-16 units, so the second unit of a pair gets a place that holds nothing.
    units: list[str] = []
    left_out = range(len(text))[cut]
    for index, character in enumerate(text):
        units.append("" if index in left_out else character)
        if character > "\uffff":
            units.append("")
    for entity in sorted(entities or (), key=lambda entity: entity.length):
        span = range(len(units))[entity.offset : entity.offset + entity.length]
        shown = span if entity.type == "pre" else [at for at in span if units[at].strip()]
        if shown:
            before, after = _marks(entity)
            units[shown[0]] = before + units[shown[0]]
            units[shown[-1]] += after
        if entity.type in ("blockquote", "expandable_blockquote"):
            for at in span:
                units[at] = units[at].replace("\n", "\n> ")
    return "".join(units)


def _marks(entity: MessageEntity) -> tuple[str, str]:
    match entity.type:
        case "text_link":
            return "[", f"]({entity.url})"
        case "text_mention":
            return "@", ""
        case "pre":
            return f"```{entity.language or ''}\n", "\n```"
        case "blockquote" | "expandable_blockquote":
            return "> ", ""
    return _MARKS.get(entity.type, ""), _MARKS.get(entity.type, "")


def rich_text(node: object) -> str:
    """The text of a rich message, whatever kinds of block it is made of."""
    match node:
        case str():
            return node
        case list():
            return "".join(map(rich_text, node))
        case {"blocks": list(blocks), **rest}:
            parts = map(rich_text, [rest.get("summary"), *blocks, rest.get("caption")])
            return f"{rest.get('label', '')} ".lstrip() + "\n\n".join(filter(None, parts))
        case {"items": list(items)}:
            return "\n".join(map(rich_text, items))
        case {"cells": list(rows)}:
            return "\n".join(" | ".join(map(rich_text, row)) for row in rows)
        case {"type": "pre", "text": text}:
            return f"```\n{rich_text(text)}\n```"
        case {"text": text, "url": str(url)} if rich_text(text) != url:
            return f"[{rich_text(text)}]({url})"
        case dict():
            names = ("text", "expression", "alternative_text", "caption")
            return "".join(rich_text(node.get(name)) for name in names)
    return ""


def card_of(fields: Json) -> str:
    """The place, contact or poll in a message. It is read from the JSON, since aiogram refuses
    the whole of one for a field that an older server leaves out."""
    match fields:
        case {"venue": {"location": {"latitude": north, "longitude": east}} as venue}:
            return location_card(north, east, dig(venue, str, "title"), dig(venue, str, "address"))
        case {"location": {"latitude": north, "longitude": east} as location}:
            return location_card(north, east, is_live="live_period" in location)
        case {"contact": {"phone_number": str(phone)} as contact}:
            name = f"{dig(contact, str, 'first_name')} {dig(contact, str, 'last_name')}"
            more = _VCARD_DETAIL.findall(dig(contact, str, "vcard"))
            return contact_card(*dict.fromkeys([name, phone, *more]))
        case {"poll": {"question": str(question), "options": list(options)}}:
            return poll_card(question, (dig(option, str, "text") for option in options))
    return ""


KINDS = ["message", "edited_message", "callback_query", "stopped_message_generation"]
CUT_UNITS = 3500
"""A client cuts a paste at a break before 4096 UTF-16 units, so the first part may be shorter."""

_COMMAND = re.compile(r"/(?P<name>\w+)(?P<bot>@\w+)?(?!\S)")
_WHERE = ("chat", "is_topic_message", "message_thread_id", "direct_messages_topic")
_CARDS = ("location", "venue", "contact", "poll")
_VERBATIM = ("code", "pre", "url", "email")
_UNREADABLE: dict[str, UnreadableKind] = {
    "video_note": "video",
    "sticker": "sticker",
    "animation": "animation",
    "video": "video",
    "story": "story",
    "paid_media": "other",
    "location": "location",
    "contact": "contact",
    "poll": "poll",
    "checklist": "other",
    "dice": "other",
    "game": "other",
    "invoice": "other",
    "giveaway": "other",
    "giveaway_winners": "other",
}


def warm_up() -> None:
    """aiogram builds a type on its first use, which would hold up the first question."""
    types.Message.model_rebuild()
    types.MessageGenerationStopped.model_rebuild()


@dataclass(frozen=True)
class UpdateReader:
    account: str
    client: BotClient
    bot: types.User

    def read(self, update: Json) -> Inbound | GroupMoved | None:
        """Skips an update that cannot be read, so that it does not block those that follow it."""
        try:
            return self._move(update) or self._inbound(update)
        except Exception as error:  # Its text may quote the message.
            number, kind = update.get("update_id"), type(error).__name__
            log.error(
                "%s: skipped update %s, which cannot be read (%s)", self.account, number, kind
            )
            return None

    def _move(self, update: Json) -> GroupMoved | None:
        """When a group becomes a supergroup, Telegram says so in both."""
        match update.get("message"):
            case {"chat": {"id": int(old)}, "migrate_to_chat_id": int(new)} | {
                "chat": {"id": int(new)},
                "migrate_from_chat_id": int(old),
            }:
                return GroupMoved(Address(self.account, str(old)), Address(self.account, str(new)))
        return None

    def _inbound(self, update: Json) -> Inbound | None:
        if fields := update.get("message"):
            message = self._message(fields)
            return message and replace(
                message, key=f"{update['update_id']}:{message.id}", payload=update
            )
        if fields := update.get("edited_message"):
            message = self._message(fields)
            return message and Edit(
                replace(message, payload=update), fields.get("edit_date", message.sent_at)
            )
        if fields := update.get("callback_query"):
            # The text of the prompt may name other people, and is not needed.
            kept = {k: v for k, v in fields.get("message", {}).items() if k in _WHERE}
            place = {"message": kept} if kept else {}
            return replace(self._press(fields), payload={"callback_query": fields | place})
        if fields := update.get("stopped_message_generation"):
            press = types.MessageGenerationStopped.model_validate(fields)
            claim = StopDraft(lambda turn: draft_id(turn) == press.draft_id)
            chat = self._address(press.chat.id, press.message_thread_id)
            return Press(chat=chat, claim=claim, payload=update)
        return None

    def _press(self, fields: Json) -> Press:
        """Of a message that is old or deleted, Telegram gives little more than the chat."""
        sender = types.User.model_validate(fields["from"])
        message = fields.get("message") or {"chat": {"id": sender.id, "type": "private"}}
        (chat, place), name = self._where(message), message["chat"].get("username")
        return Press(
            chat=chat,
            also_named=Address(self.account, f"@{name}") if name else None,
            claim=Choose(str(fields.get("data", ""))),
            sender=_person(sender),
            place=place,
            language=sender.language_code or "",
            answer=partial(self.client.answer_press, fields["id"]),
        )

    def _message(self, fields: Json) -> Message | None:
        message = _parse(fields)
        # For someone who writes as a group or a channel, `from` is a bot of Telegram's own.
        user = None if message.sender_chat else message.from_user
        if not (message.sender_chat or (user and not user.is_bot)) or message.is_automatic_forward:
            return None
        content, unreadable = self._quote(message), _unreadable(message)
        if not (content.text or content.files or unreadable):
            return None  # It is a service message, such as that someone joined.
        address, place = self._where(fields)
        is_private, target = message.chat.type == "private", self._reply(message)
        heard = Message(
            chat=address,
            id=str(message.message_id),
            sender=_person(message.sender_chat or user),
            is_anonymous=user is None,
            sent_at=message.date.timestamp(),
            place=place,
            language=(user and user.language_code) or "",
            addressed=Addressed.DIRECTLY if is_private else Addressed.NOT,
            unreadable=unreadable,
            reply_to=target,
            album=message.media_group_id or "",
            answer_to="" if is_private else str(message.message_id),
        )
        if "forward_origin" in message.model_fields_set:
            return replace(heard, forwards=[content])  # Its mentions are not the sender's.
        text, entities = _text(message)
        cut = self._call(text, entities)
        if cut or (target and target.by_bot and not self._is_for_another_bot(text)):
            heard = replace(heard, addressed=Addressed.DIRECTLY)
        elif self._is_for_another_bot(text):
            heard = replace(heard, addressed=Addressed.NOT)
        return replace(
            heard,
            text=as_markdown(text, entities, cut) if cut else content.text,
            mentions_bot=bool(cut and cut.stop),
            files=content.files,
            may_continue=utf16_length(message.text or "") >= CUT_UNITS,
        )

    def _call(self, text: str, entities: list[types.MessageEntity]) -> slice | None:
        """If the text names the bot or starts with its command, where the bot's name is."""
        name = f"@{self.bot.username}".lower()
        if command := _COMMAND.match(text):
            if command["bot"]:
                return slice(*command.span("bot")) if command["bot"].lower() == name else None
            if command["name"].lower() in COMMANDS:
                return slice(0)
        verbatim = [range(e.offset, e.offset + e.length) for e in entities if e.type in _VERBATIM]
        for mention in re.finditer(rf"(?<![\w/@]){re.escape(name)}\b[,:]? ?", text, re.IGNORECASE):
            offset = utf16_length(text[: mention.start()])
            if not any(offset in span for span in verbatim):
                return slice(*mention.span())
        return None

    def _is_for_another_bot(self, text: str) -> bool:
        command = _COMMAND.match(text)
        return bool(command and command["bot"]) and not self._call(text, [])

    def _reply(self, message: types.Message) -> Quote | None:
        target, part = message.reply_to_message, message.quote
        quote = None
        # Every message in a topic replies to the one that created it, which may be the bot's.
        if target and not target.forum_topic_created:
            quote = self._quote(target)
            quote = replace(quote, text=with_cards(quote.text, _not_shown(target)))
            if target.from_user and target.from_user.id == self.bot.id:
                quote = replace(quote, by_bot=True)
        elif elsewhere := message.external_reply:
            author, sent_at = _author(elsewhere.origin), elsewhere.origin.date.timestamp()
            text, files = _card(elsewhere) or _not_shown(elsewhere), self._files(elsewhere)
            quote = Quote(author=author, text=text, sent_at=sent_at, files=files)
        if part:
            return replace(quote or Quote(), text=as_markdown(part.text, part.entities))
        return quote

    def _quote(self, message: types.Message) -> Quote:
        origin, writer = message.forward_origin, message.sender_chat or message.from_user
        is_forward = "forward_origin" in message.model_fields_set
        return Quote(
            author=_author(origin) if is_forward else _person(writer),
            text=with_cards(as_markdown(*_text(message)), _card(message)),
            files=self._files(message),
            sent_at=(origin or message).date.timestamp(),
            id=str(message.message_id),
        )

    def _files(self, message: types.Message | types.ExternalReplyInfo) -> list[RemoteFile]:
        if message.photo:
            return [
                RemoteFile("photo.jpg", "image/jpeg", None, partial(self._photo, message.photo))
            ]
        if file := message.document or message.audio:
            fetch = partial(self.client.download, file.file_id)
            return [RemoteFile(file.file_name, file.mime_type, file.file_size, fetch)]
        if voice := message.voice:
            fetch, mime = partial(self.client.download, voice.file_id), voice.mime_type
            return [RemoteFile("voice.ogg", mime or "audio/ogg", voice.file_size, fetch, True)]
        return []

    async def _photo(self, sizes: list[types.PhotoSize], max_bytes: int) -> bytes:
        if not (fitting := [size for size in sizes if (size.file_size or 0) <= max_bytes]):
            raise TooLarge
        largest = max(fitting, key=lambda size: size.width)
        return await self.client.download(largest.file_id, max_bytes)

    def _where(self, message: Json) -> tuple[Address, Place]:
        chat, title = message["chat"]["id"], dig(message, str, "chat", "title")
        if subscriber := dig(message, int, "direct_messages_topic", "topic_id"):
            address = Address(self.account, str(chat), f"{SUBSCRIBER}{subscriber}")
            return address, Place("direct", title)
        topic = message.get("message_thread_id") if message.get("is_topic_message") else None
        is_private = message["chat"].get("type") == "private"
        return self._address(chat, topic), Place("direct" if is_private else "group", title)

    def _address(self, chat: int, topic: int | None) -> Address:
        thread = str(topic) if topic and str(topic) != GENERAL_TOPIC else None
        return Address(self.account, str(chat), thread)


def _parse(fields: Json) -> types.Message:
    """A field that does not fit is None, and still in `model_fields_set`. Raises ValidationError
    only if the message lacks what every message has."""
    fields = _simplified(fields)
    if isinstance(elsewhere := fields.get("external_reply"), dict):
        fields["external_reply"] = _simplified(elsewhere)
    if isinstance(target := fields.get("reply_to_message"), dict):
        with suppress(ValidationError):
            fields["reply_to_message"] = _parse(target)
    try:
        return types.Message.model_validate(fields)
    except ValidationError as error:
        # Telegram adds kinds of things faster than aiogram learns them.
        unfit = {problem["loc"][0] for problem in error.errors() if problem["loc"]}
        return types.Message.model_validate(fields | dict.fromkeys(map(str, unfit)))


def _simplified(fields: Json) -> Json:
    """Turns a rich message into `text`, and a place, a contact or a poll into `card`."""
    card = card_of(fields)
    fields = {k: v for k, v in fields.items() if v is not None and not (card and k in _CARDS)}
    if "rich_message" in fields:
        fields["text"] = rich_text(fields.pop("rich_message")).strip()
    return fields | {"card": card}


def _card(message: types.Message | types.ExternalReplyInfo) -> str:
    return dig(message.model_extra, str, "card")


def _unreadable(message: types.Message | types.ExternalReplyInfo) -> UnreadableKind | None:
    return next((v for k, v in _UNREADABLE.items() if k in message.model_fields_set), None)


def _not_shown(message: types.Message | types.ExternalReplyInfo) -> str:
    return unreadable_card(_unreadable(message), message.sticker.emoji if message.sticker else None)


def _text(message: types.Message) -> tuple[str, list[types.MessageEntity]]:
    return message.text or message.caption or "", message.entities or message.caption_entities or []


def _person(who: types.User | types.Chat | None) -> Person:
    if who is None:
        return Person()
    return Person(f"{AS_CHAT}{who.id}" if who.id < 0 else str(who.id), who.full_name)


def _author(origin: types.MessageOriginUnion | None) -> Person:
    match origin:
        case types.MessageOriginUser(sender_user=user):
            return _person(user)
        case types.MessageOriginChat(sender_chat=chat) | types.MessageOriginChannel(chat=chat):
            return _person(chat)
        case types.MessageOriginHiddenUser(sender_user_name=name):
            return Person(name=name)
    return Person()

"""Turns what signal-cli received into messages, edits and deletions."""

import asyncio
import base64
import logging
import re
from contextlib import suppress
from dataclasses import replace
from functools import partial

from cachetools import FIFOCache, LRUCache
from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from lastword_shared.decoding import NotText, decode
from lastword_shared.model.address import Address, Person, Place
from lastword_shared.platform.cards import contact_card, poll_card, unreadable_card, with_cards
from lastword_shared.platform.inbound import (
    Addressed,
    Deletion,
    Edit,
    FetchFailed,
    Message,
    Quote,
    RemoteFile,
    TooLarge,
)
from . import GROUP_PREFIX, MENTION_MARK, SignalSettings, is_chat
from .client import SignalServer

log = logging.getLogger(__name__)

LONG_TEXT_BYTES = 1_000_000
CONTACTS_SECONDS = 8
REMEMBERED_NAMES = 20_000
REMEMBERED_EDITS = 1000

_LONG_TEXT = "text/x-signal-plain"
"""A message of over 2,000 bytes is cut short, and has its whole text in such an attachment."""


class _Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class _Mention(_Model):
    """signal-cli also gives a `name`, but that is the phone number again."""

    start: int = 0
    number: str | None = None
    uuid: str | None = None

    @property
    def person(self) -> str:
        return self.uuid or self.number or ""


class _Attachment(_Model):
    id: str | None = None
    content_type: str | None = None
    filename: str | None = None
    size: int | None = None
    thumbnail: "_Attachment | None" = None
    """Of a quoted attachment, this is all that comes."""


class _Quote(_Model):
    id: int = 0
    author: str | None = None
    author_number: str | None = None
    author_uuid: str | None = None
    text: str | None = None
    mentions: list[_Mention] | None = None
    attachments: list[_Attachment] | None = None

    @property
    def thumbnails(self) -> list[_Attachment]:
        return [file.thumbnail for file in self.attachments or () if file.thumbnail]

    @property
    def cards(self) -> list[str]:
        unseen = (file for file in self.attachments or () if not file.thumbnail)
        return [unreadable_card("other", file.filename or file.content_type) for file in unseen]


class _Group(_Model):
    group_id: str
    group_name: str | None = None


class _Avatar(_Model):
    attachment: _Attachment | None = None


class _Contact(_Model):
    name: dict[str, str | None] | None = None
    organization: str | None = None
    phone: list[dict[str, str | None]] = []
    email: list[dict[str, str | None]] = []
    address: list[dict[str, str | None]] = []
    avatar: _Avatar | None = None

    @property
    def card(self) -> str:
        name = _joined(self.name, "prefix", "given", "middle", "family", "suffix")
        return contact_card(
            name or _joined(self.name, "nickname"),
            self.organization,
            *(each.get("value") for each in (*self.phone, *self.email)),
            *(_joined(each, "street", "postcode", "city", "country") for each in self.address),
        )


def _joined(fields: dict[str, str | None] | None, *names: str) -> str:
    return " ".join(filter(None, map((fields or {}).get, names)))


class _Poll(_Model):
    question: str | None = None
    options: list[str] = []


class _RemoteDelete(_Model):
    timestamp: int


class _Content(_Model):
    message: str | None = None
    group_info: _Group | None = None
    mentions: list[_Mention] | None = None
    quote: _Quote | None = None
    attachments: list[_Attachment] | None = None
    sticker: object = None
    contacts: list[_Contact] | None = None
    poll_create: _Poll | None = None
    remote_delete: _RemoteDelete | None = None

    @property
    def cards(self) -> list[str]:
        """A location needs none, since a client sends it as text with a link to a map."""
        cards = [contact.card for contact in self.contacts or ()]
        if poll := self.poll_create:
            cards.append(poll_card(poll.question or "", poll.options))
        return cards


class _Edit(_Model):
    target_sent_timestamp: int
    data_message: _Content


class Envelope(_Model):
    timestamp: int
    source_number: str | None = None
    source_uuid: str | None = None
    source_name: str | None = None
    data_message: _Content | None = None
    edit_message: _Edit | None = None

    @property
    def content(self) -> _Content:
        """It is empty for a receipt, and for anything else that is no message."""
        edit = self.edit_message
        return edit.data_message if edit else self.data_message or _Content()

    @property
    def attachment_ids(self) -> list[str]:
        content = self.content
        quoted = content.quote.thumbnails if content.quote else ()
        avatars = (each.avatar.attachment for each in content.contacts or () if each.avatar)
        files = (*(content.attachments or ()), *quoted, *avatars)
        return [file.id for file in files if file and file.id]


class SignalReader:
    def __init__(self, name: str, account: SignalSettings, server: SignalServer) -> None:
        self._name, self._account, self._server = name, account, server
        self._names = LRUCache[str, str](REMEMBERED_NAMES)
        """By number and by UUID, for those who write in the bot's chats or are named there."""
        self._originals = FIFOCache[str, str](REMEMBERED_EDITS)
        """The id of the message that each recent edit changed. A second edit names the first."""

    def read(self, envelope: Envelope) -> Message | Edit | Deletion | None:
        """None for receipts and reactions. Ingress decides in which chats the bot answers."""
        content, account = envelope.content, self._account
        ids = [known for known in (envelope.source_number, envelope.source_uuid) if known]
        is_said = content.message or content.attachments or content.sticker or content.cards
        if not ((is_said or content.remote_delete) and ids) or account.number in ids:
            return None
        chat = sender = self._id_among(ids)
        if group := content.group_info:
            # The server names a group by encoding Signal's id, itself base64, once more.
            chat = GROUP_PREFIX + base64.b64encode(group.group_id.encode()).decode()
        is_for_us = not group or self._mentions_us(content) or self._is_ours(content.quote)
        if not is_chat(chat):
            return None
        payload = envelope.model_dump(by_alias=True, exclude_none=True)
        if deleted := content.remote_delete:  # The id names its author, so it is the sender's own.
            target = f"{ids[-1]}:{deleted.timestamp}"
            return Deletion(Address(self._name, chat), self._originals.get(target, target), payload)
        name = "" if envelope.source_name in ids else envelope.source_name
        if name and account.may_write_to(chat):  # Strangers could fill the memory with names.
            self._names.update(dict.fromkeys(ids, name))
        message = Message(
            chat=Address(self._name, chat),
            id=f"{ids[-1]}:{envelope.timestamp}",
            sender=Person(sender, name or self._names.get(sender, "")),
            other_ids=[other for other in ids if other != sender],
            sent_at=envelope.timestamp / 1000,
            place=Place("group", group.group_name or "") if group else Place(),
            addressed=Addressed.DIRECTLY if is_for_us else Addressed.NOT,
            mentions_bot=self._mentions_us(content),
            unreadable="sticker" if content.sticker else None,
            clean_up=partial(self.discard_attachments, envelope),
            payload=payload,
        )
        if edit := envelope.edit_message:
            target = f"{ids[-1]}:{edit.target_sent_timestamp}"
            original = self._originals[message.id] = self._originals.get(target, target)
            message = replace(message, id=original, sent_at=int(original.split(":")[-1]) / 1000)
        complete = partial(self._complete, message, content)
        message = replace(self._filled(message, content), complete=complete)
        return Edit(message, envelope.timestamp / 1000) if edit else message

    async def discard_attachments(self, envelope: Envelope) -> None:
        """The server keeps every attachment on its disk, a stranger's too, until it is deleted."""
        for attachment in envelope.attachment_ids:
            await self._server.discard(attachment)

    def _id_among(self, ids: list[str]) -> str:
        """A person has a number and a UUID. The one that is listed counts, and else the first."""
        listed = [known for known in ids if known in self._account.allowed_users]
        return next(iter([*listed, *ids]), "")

    def _mentions_us(self, content: _Content) -> bool:
        return self._account.number in [mention.number for mention in content.mentions or ()]

    def _is_ours(self, quote: _Quote | None) -> bool:
        return quote is not None and self._account.number in (quote.author, quote.author_number)

    def _filled(self, message: Message, content: _Content) -> Message:
        return replace(
            message,
            text=with_cards(self._text(content.message, content.mentions), *content.cards),
            files=self._files(content.attachments or []),
            reply_to=self._quote(content.quote) if content.quote else None,
        )

    def _quote(self, quote: _Quote) -> Quote:
        author = quote.author_uuid or quote.author_number or ""
        ids = [known for known in (quote.author_number, quote.author_uuid) if known]
        return Quote(
            author=Person(self._id_among(ids), self._names.get(author, "")),
            text=with_cards(self._text(quote.text, quote.mentions), *quote.cards),
            files=self._files(quote.thumbnails),
            sent_at=quote.id / 1000,
            id=f"{author}:{quote.id}",
            by_bot=self._is_ours(quote),
        )

    def _text(self, text: str | None, mentions: list[_Mention] | None) -> str:
        """Each mention is one mark in the text. The bot's goes, and another's becomes a name."""
        names = (
            ""
            if mention.number == self._account.number
            else f"@{self._names.get(mention.person) or 'someone'}"
            for mention in sorted(mentions or (), key=lambda mention: mention.start)
        )
        return re.sub(MENTION_MARK, lambda _: next(names, ""), text or "").strip()

    def _files(self, attachments: list[_Attachment]) -> list[RemoteFile]:
        return [
            RemoteFile(
                file.filename,
                file.content_type,
                file.size,
                partial(self._server.download, file.id or ""),
                # signal-cli does not tell a voice note from other sound.
                is_voice=(file.content_type or "").startswith("audio/"),
            )
            for file in attachments
        ]

    async def _complete(self, message: Message, content: _Content) -> Message:
        await self._learn_names(content)
        files = content.attachments or []
        if long := next((file for file in files if file.content_type == _LONG_TEXT), None):
            with suppress(FetchFailed, TooLarge, NotText):  # it then stays among the files
                data = await self._server.download(long.id or "", LONG_TEXT_BYTES)
                others = [file for file in files if file is not long]
                whole = {"message": decode(data, "the message"), "attachments": others}
                content = content.model_copy(update=whole)
        return self._filled(message, content)

    async def _learn_names(self, content: _Content) -> None:
        """Asks the server's contacts about those who are named, and have not written themselves."""
        quote = content.quote or _Quote()
        mentions = (*(content.mentions or ()), *(quote.mentions or ()))
        named = {mention.person for mention in mentions if mention.number != self._account.number}
        if quote.author_uuid and not self._is_ours(quote):
            named.add(quote.author_uuid)
        if not (unknown := named - self._names.keys()):
            return
        with suppress(FetchFailed, TimeoutError):
            async with asyncio.timeout(CONTACTS_SECONDS):
                contacts = await self._server.get(f"/v1/contacts/{self._account.number}")
            self._names.update(dict.fromkeys(unknown, ""))
            for contact in contacts:
                profile = contact.get("profile") or {}
                name = f"{profile.get('given_name', '')} {profile.get('lastname', '')}".strip()
                for person in unknown & {contact.get("uuid"), contact.get("number")}:
                    self._names[person] = name or contact.get("name") or ""

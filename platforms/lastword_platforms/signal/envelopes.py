"""Reads what signal-cli received, and picks out the messages that are meant for the bot."""

import base64
import logging
import re

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from lastword_platforms.signal.settings import GROUP_PREFIX, SignalSettings
from lastword_producer.ingress.reception import Incoming
from lastword_shared.protocol.address import Address

log = logging.getLogger(__name__)

_MENTION_MARK = "\ufffc"
_ONLY_TEXT = "I can read only text here, and no photos, files, voice notes or stickers."


class _Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class _Mention(_Model):
    start: int = 0
    name: str | None = None
    number: str | None = None


class _Quote(_Model):
    author: str | None = None
    author_number: str | None = None


class _Group(_Model):
    group_id: str


class _Message(_Model):
    message: str | None = None
    group_info: _Group | None = None
    mentions: list[_Mention] | None = None
    quote: _Quote | None = None
    attachments: object = None
    sticker: object = None
    contacts: object = None

    def addresses(self, number: str) -> bool:
        quoted = (self.quote.author, self.quote.author_number) if self.quote else ()
        return number in (*quoted, *(mention.number for mention in self.mentions or ()))

    def text_for(self, number: str) -> str:
        """Each mention is one mark in the text. The bot's goes, and another's becomes a name."""
        names = (
            "" if mention.number == number else f"@{mention.name or 'someone'}"
            for mention in sorted(self.mentions or (), key=lambda mention: mention.start)
        )
        return re.sub(_MENTION_MARK, lambda _: next(names, ""), self.message or "")


class _Envelope(_Model):
    timestamp: int
    source_number: str | None = None
    source_uuid: str | None = None
    data_message: _Message | None = None


class _Item(_Model):
    account: str | None = None
    envelope: _Envelope


def read(name: str, account: SignalSettings, received: object) -> Incoming | None:
    """None for receipts, reactions, talk in a group, and chats where the bot may not answer."""
    try:
        item = _Item.model_validate(received)
    except ValidationError:
        log.warning("%s: skipped something received that is not an envelope", name)
        return None
    envelope, message = item.envelope, item.envelope.data_message
    ids = [known for known in (envelope.source_number, envelope.source_uuid) if known]
    if not message or not ids or account.number in ids:
        return None
    unreadable = message.attachments or message.sticker or message.contacts
    if item.account not in (None, account.number) or not (message.message or unreadable):
        return None

    chat = sender = next((known for known in ids if known in account.allowed_users), ids[0])
    if group := message.group_info:
        if not message.addresses(account.number):
            return None
        # The server names a group by encoding Signal's id, itself base64, once more.
        chat = GROUP_PREFIX + base64.b64encode(group.group_id.encode()).decode()
    if not account.may_write_to(chat):
        setting = "recipients" if group else "allowed_users"
        log.warning("%s: ignored a message; to answer, add %.128r to %s", name, chat, setting)
        return None
    return Incoming(
        Address(name, chat),
        key=f"{ids[-1]}:{envelope.timestamp}",
        sender=sender,
        text=message.text_for(account.number),
        problem=_ONLY_TEXT if unreadable else "",
    )

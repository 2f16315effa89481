"""Sends pages: as they are within a person's 24-hour window, and in a template outside it.

A page may take several messages. A repeat of its send goes on where the last try stopped.
"""

import hashlib
from collections.abc import Awaitable, Sequence
from contextlib import suppress

from lastword_shared import clock, codec
from lastword_shared.codec import Json
from lastword_shared.errors import Unavailable
from lastword_shared.model.address import Address
from lastword_shared.model.messages import File
from lastword_shared.model.notes import Notes
from lastword_shared.model.receipts import CallKind
from lastword_shared.platform.adapter import (
    Adapter,
    BadContent,
    Budget,
    Capabilities,
    Done,
    Failed,
    Gone,
    Origin,
    Outcome,
    Permanent,
    Unknown,
    Unsupported,
)
from lastword_shared.text.body import Body
from . import WhatsAppSettings, content
from .client import CloudApi
from .contacts import Contact, Contacts
from .errors import OUTSIDE_THE_WINDOW, WindowClosed, failed_with, reason_for
from .format import TEXT_CHARACTERS, layout_for
from .ids import is_number, is_user_id
from .tracking import Sends, Tracker

DOCUMENT_BYTES = 100_000_000

_CAPABILITIES = Capabilities(
    (layout_for(TEXT_CHARACTERS),),
    files=True,
    buttons=True,
    dedupe="lookup",
    typing_seconds=20,
    late_seconds=20,
)
_CLOSED = reason_for(OUTSIDE_THE_WINDOW)
_NO_TEMPLATE = Permanent(
    f"{_CLOSED}, and outside that 24-hour window only a template passes. Set the account's "
    "template, or wait until they write; then run `lastword dead retry`"
)
_NO_FILES = Permanent(
    f"{_CLOSED}, and the template cannot carry a file. Once they write, run `lastword dead retry`"
)
_NO_PERSON = Permanent(
    "a WhatsApp chat is a phone number's digits from the country code on, with no +, as in "
    "whatsapp:15551234567, or a user id, as in whatsapp:US.1349120865"
)
_NO_NOTES = "Redis, which holds the account's notes, is unavailable"


class WhatsAppAdapter(Adapter):
    def __init__(self, account: WhatsAppSettings, notes: Notes) -> None:
        self._account, self._api = account, CloudApi(account)
        self._contacts = Contacts(notes, account.phone_number_id)
        self._sends = Sends(notes, account.phone_number_id)

    def capabilities(self, chat: Address) -> Capabilities:
        return _CAPABILITIES

    def budgets(self, chat: Address, call: CallKind) -> Sequence[Budget]:
        if call == "find":
            return ()
        if call == "typing":
            return (Budget("typing", 10, 10),)
        # Together with typing, that is the 80 calls a second that Meta allows a number.
        return Budget(f"chat:{chat.chat}", 1 / 6, 45), Budget("messages", 70, 70)

    async def send(self, chat: Address, body: Body, origin: Origin) -> Outcome:
        return await _needing_notes(self._send(chat, body, origin))

    async def send_file(self, chat: Address, file: File, origin: Origin) -> Outcome:
        return await _needing_notes(self._send_file(chat, file, origin))

    async def find(self, chat: Address, origin: Origin) -> Outcome:
        return await _needing_notes(self._find(chat, origin))

    async def typing(self, chat: Address) -> Outcome:
        return await _needing_notes(self._typing(chat))

    async def check(self) -> Outcome:
        return await self._api.check()

    async def close(self) -> None:
        await self._api.close()

    async def _send(self, chat: Address, body: Body, origin: Origin) -> Outcome:
        if not _is_a_person(chat):
            return _NO_PERSON
        contact = await self._contacts.of(chat)
        if not await self._needs_template(contact, origin):
            if not content.can_show(body.buttons):
                return BadContent("a label is too long for a row of a list")
            messages = content.free_form(body, origin.wording)
        elif body.is_status:  # It is worth neither a template's price nor a dead letter.
            return Done()
        elif not self._account.template:
            return _NO_TEMPLATE
        elif body.buttons or body.links:  # Delivery then writes them out.
            return BadContent("a template has no buttons")
        else:
            messages = content.templates(body, self._account)
        parts = {_digest(place, message): message for place, message in enumerate(messages)}
        return await self._send_parts(chat, contact, parts, origin)

    async def _send_file(self, chat: Address, file: File, origin: Origin) -> Outcome:
        if not _is_a_person(chat):
            return _NO_PERSON
        if len(file.data) > DOCUMENT_BYTES:
            return BadContent(f"WhatsApp takes files of at most {DOCUMENT_BYTES:,} bytes")
        contact = await self._contacts.of(chat)
        if await self._needs_template(contact, origin):
            return _NO_FILES
        if not isinstance(uploaded := await self._api.upload(content.as_upload(file)), str):
            return uploaded
        return await self._send_parts(
            chat, contact, {"file": content.media(file, uploaded)}, origin
        )

    async def _needs_template(self, contact: Contact, origin: Origin) -> bool:
        """Whether the window is closed. A turn that learns so midway ends in the form it began in.

        Delivery sends all pages again from the one that failed, so a template would show twice.
        """
        if contact.is_refused and origin.page:
            return not await self._sends.follows_free_form(origin)
        return contact.is_closed

    async def _send_parts(
        self, chat: Address, contact: Contact, parts: dict[str, Json], origin: Origin
    ) -> Outcome:
        """Sends, in order, those of a page's messages that WhatsApp has not accepted yet."""
        is_template = any(message["type"] == "template" for message in parts.values())
        wrote_at, first_id = None if is_template else contact.wrote_at, ""
        await self._sends.note_page(chat, origin, is_template)
        for part, message in parts.items():
            progress = await self._sends.begin(chat, origin, tuple(parts))
            tracker = Tracker(origin.turn, origin.key, part, wrote_at, first_id)
            outcome: Outcome = Done(progress.accepted.get(part))
            if part not in progress.accepted:
                outcome = await self._send_part(chat, contact, message, origin, tracker)
            if not (isinstance(outcome, Done) and outcome.message_id):
                return outcome
            first_id = first_id or outcome.message_id
            try:
                await self._sends.accepted(tracker, outcome.message_id)
            except Unavailable:
                if part != progress.parts[-1]:  # Its status will tell how far the page has come.
                    return Unknown(_NO_NOTES)
        return Done(first_id)

    async def _send_part(
        self, chat: Address, contact: Contact, message: Json, origin: Origin, tracker: Tracker
    ) -> Outcome:
        tracked, began_at = {**message, "biz_opaque_callback_data": str(tracker)}, clock.now()
        outcome = await self._api.send(contact.address or chat.chat, tracked)
        if isinstance(outcome, Done) and outcome.message_id:
            with suppress(Unavailable):
                code = await self._sends.track(chat, origin, tracker, outcome.message_id)
                outcome = outcome if code is None else failed_with(code)
        if not isinstance(outcome, WindowClosed):
            return outcome
        if tracker.wrote_at is None:
            return Permanent(f"{_CLOSED}, and WhatsApp has refused the template too")
        await self._contacts.close_window(chat, tracker.wrote_at, began_at)
        return Failed(_CLOSED)  # The next try goes by that note.

    async def _find(self, chat: Address, origin: Origin) -> Outcome:
        if not (progress := await self._sends.progress(origin)):
            return Gone()
        if progress.message_id:
            return Done(progress.message_id)
        # After `Gone`, delivery would look only once more, when all that time is over.
        may_come = clock.now() < progress.tried_at + self.capabilities(chat).late_seconds
        return Failed("no status has come yet for a send with no response") if may_come else Gone()

    async def _typing(self, chat: Address) -> Outcome:
        contact = await self._contacts.of(chat)
        if contact.is_closed or not contact.message_id:
            return Unsupported("typing needs a recent message of the person's")
        return await self._api.show_typing(contact.message_id)


async def _needing_notes(call: Awaitable[Outcome]) -> Outcome:
    try:
        return await call
    except Unavailable:
        return Failed(_NO_NOTES)


def _is_a_person(chat: Address) -> bool:
    return not chat.thread and (is_number(chat.chat) or is_user_id(chat.chat))


def _digest(place: int, message: Json) -> str:
    return hashlib.blake2b(codec.dump([place, message]).encode(), digest_size=8).hexdigest()

"""Hands an update to `Reception`, whether it was polled or posted."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import replace

from aiogram.types import Message, MessageGenerationStopped, User

from lastword_producer.ingress.reception import PASTE_SECONDS, Incoming, Reception
from lastword_producer.ingress.telegram.addressing import is_from_a_person, text_for
from lastword_producer.ingress.telegram.api import Api
from lastword_producer.ingress.telegram.files import Unreadable, files_of, has_content
from lastword_producer.ingress.telegram.updates import Json, parse_message
from lastword_shared.address import Address
from lastword_shared.errors import Unavailable

log = logging.getLogger(__name__)

CUT_UNITS = 3500
"""A client cuts a paste at a break before 4096 UTF-16 units, so the first part may be shorter."""
FILES_AT_ONCE = 8
_GENERAL_TOPIC = 1

Write = Callable[[], Awaitable[None]]


class Reader:
    def __init__(
        self, api: Api, bot: User, reception: Reception, write: Callable[[Write], Awaitable[None]]
    ) -> None:
        """`write` runs each write to Redis. One that repeats it does not repeat a download."""
        self._api, self._bot, self._reception, self._write = api, bot, reception, write
        self._room_for_files = asyncio.Semaphore(FILES_AT_ONCE)
        self._cut_at: dict[tuple[Address, str], float] = {}

    async def store(self, update: Json) -> None:
        """Raises only `Unavailable`, so that no update can block those that follow it."""
        try:
            if fields := update.get("message"):
                await self._message(update["update_id"], parse_message(fields))
            elif fields := update.get("stopped_message_generation"):
                press = MessageGenerationStopped.model_validate(fields)
                chat = self._address(press.chat.id, press.message_thread_id)
                await self._write(lambda: self._reception.stop_draft(chat, press.draft_id))
        except Unavailable:
            raise
        except Exception as error:  # its text may quote the message
            number, kind = update.get("update_id"), type(error).__name__
            log.error(
                "%s: skipped update %s, which cannot be read (%s)", self._api.name, number, kind
            )

    async def _message(self, update_id: int, message: Message) -> None:
        if not (message.from_user and is_from_a_person(message) and has_content(message)):
            return
        topic = message.message_thread_id if message.is_topic_message else None
        chat, sender = self._address(message.chat.id, topic), str(message.from_user.id)
        whole, sent_at = message.text or "", message.date.timestamp()
        text = text_for(self._bot, message)
        if text is None:
            # In a group, only the first part of a paste holds the mention.
            if not whole or sent_at - self._cut_at.get((chat, sender), 0) > PASTE_SECONDS:
                return
            text = whole
        incoming = Incoming(
            chat,
            key=f"{update_id}:{message.message_id}",
            sender=sender,
            text=text,
            reply_to="" if message.chat.type == "private" else str(message.message_id),
            may_continue=len(whole.encode("utf-16-le", "surrogatepass")) // 2 >= CUT_UNITS,
        )
        # Held until the file is stored, which bounds the bytes that wait in memory.
        async with self._room_for_files if message.photo or message.document else nullcontext():
            complete = await self._with_files(incoming, message)
            await self._write(lambda: self._reception.receive(complete))
        self._note_cut(incoming, sent_at)

    async def _with_files(self, incoming: Incoming, message: Message) -> Incoming:
        if not self._reception.allows(incoming.sender):
            return incoming
        limit = self._reception.settings.limits.file_bytes
        try:
            return replace(incoming, files=await files_of(self._api, message, limit))
        except Unreadable as problem:
            return replace(incoming, problem=str(problem))

    def _note_cut(self, incoming: Incoming, sent_at: float) -> None:
        self._cut_at.pop((incoming.chat, incoming.sender), None)
        if incoming.may_continue:
            recent = {who: at for who, at in self._cut_at.items() if sent_at - at <= PASTE_SECONDS}
            self._cut_at = recent | {(incoming.chat, incoming.sender): sent_at}

    def _address(self, chat_id: int, topic: int | None) -> Address:
        thread = str(topic) if topic and topic != _GENERAL_TOPIC else None
        return Address(self._api.name, str(chat_id), thread)

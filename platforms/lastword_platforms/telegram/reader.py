"""Hands an update to `Reception`, whether it was polled or posted."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from aiogram.types import Message, MessageGenerationStopped, User

from lastword_platforms.telegram.addressing import is_from_a_person, text_for
from lastword_platforms.telegram.client import Api
from lastword_platforms.telegram.drafts import draft_id
from lastword_platforms.telegram.files import files_of, has_content
from lastword_platforms.telegram.settings import GENERAL_TOPIC
from lastword_platforms.telegram.updates import Json, parse_message
from lastword_producer.ingress.downloads import Unreadable
from lastword_producer.ingress.reception import Incoming, Reception
from lastword_shared.protocol.address import Address

log = logging.getLogger(__name__)

CUT_UNITS = 3500
"""A client cuts a paste at a break before 4096 UTF-16 units, so the first part may be shorter."""
FILES_AT_ONCE = 8

Write = Callable[[], Awaitable[None]]


class Reader:
    def __init__(
        self, api: Api, bot: User, reception: Reception, write: Callable[[Write], Awaitable[None]]
    ) -> None:
        """`write` runs each write to Redis. One that repeats it does not repeat a download."""
        self._api, self._bot, self._reception, self._write = api, bot, reception, write
        self._room_for_files = asyncio.Semaphore(FILES_AT_ONCE)

    async def store(self, update: Json) -> None:
        """Skips an update that cannot be read, so that it does not block those that follow it."""
        try:
            act = self._read(update)
        except Exception as error:  # its text may quote the message
            number, kind = update.get("update_id"), type(error).__name__
            log.error(
                "%s: skipped update %s, which cannot be read (%s)", self._api.name, number, kind
            )
            return
        if act:
            await act()

    def _read(self, update: Json) -> Write | None:
        """What there is to do about an update."""
        if fields := update.get("message"):
            message = parse_message(fields)
            if incoming := self._incoming(update["update_id"], message):
                return partial(self._receive, incoming, message)
        elif fields := update.get("stopped_message_generation"):
            press = MessageGenerationStopped.model_validate(fields)
            chat = self._address(press.chat.id, press.message_thread_id)
            stop = partial(
                self._reception.stop_matching, chat, lambda turn: draft_id(turn) == press.draft_id
            )
            return partial(self._write, stop)
        return None

    def _incoming(self, update_id: int, message: Message) -> Incoming | None:
        if not (message.from_user and is_from_a_person(message) and has_content(message)):
            return None
        whole, text = message.text or "", text_for(self._bot, message)
        if text is None and not whole:
            return None
        topic = message.message_thread_id if message.is_topic_message else None
        return Incoming(
            self._address(message.chat.id, topic),
            key=f"{update_id}:{message.message_id}",
            sender=str(message.from_user.id),
            text=whole if text is None else text,
            reply_to="" if message.chat.type == "private" else str(message.message_id),
            may_continue=len(whole.encode("utf-16-le", "surrogatepass")) // 2 >= CUT_UNITS,
            sent_at=message.date.timestamp(),
            overheard=text is None,
        )

    async def _receive(self, heard: Incoming, message: Message) -> None:
        if not (incoming := self._reception.screen(heard)):
            return
        # Held until the file is stored, which bounds the bytes that wait in memory.
        async with self._room_for_files if message.photo or message.document else nullcontext():
            complete = await self._with_files(incoming, message)
            await self._write(lambda: self._reception.receive(complete))

    async def _with_files(self, incoming: Incoming, message: Message) -> Incoming:
        if not self._reception.allows(incoming.sender):
            return incoming
        limits = self._reception.settings.limits
        try:
            return replace(incoming, files=await files_of(self._api, message, limits))
        except Unreadable as problem:
            return replace(incoming, problem=str(problem))

    def _address(self, chat_id: int, topic: int | None) -> Address:
        thread = str(topic) if topic and str(topic) != GENERAL_TOPIC else None
        return Address(self._api.name, str(chat_id), thread)

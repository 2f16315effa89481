"""Hands an event to `Reception`, whether it came through the socket or was posted."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

from pydantic import ValidationError

from lastword_platforms.slack.client import Json
from lastword_platforms.slack.files import Downloader
from lastword_platforms.slack.messages import Message, is_new_message_from_a_person
from lastword_producer.ingress.downloads import Unreadable
from lastword_producer.ingress.reception import Incoming, Reception
from lastword_shared.protocol.address import Address

log = logging.getLogger(__name__)

CUT_CHARACTERS = 3500
"""A client cuts a paste at a break before 4000 characters, so the first part may be shorter."""
FILES_AT_ONCE = 8

Runner = Callable[[Callable[[], Awaitable[Any]]], Awaitable[Any]]
"""Runs one step that needs Redis: once, or until Redis is there."""


class Reader:
    def __init__(self, name: str, bot: str, reception: Reception, downloader: Downloader) -> None:
        self._name, self._bot = name, bot
        self._reception, self._downloader = reception, downloader
        self._room_for_files = asyncio.Semaphore(FILES_AT_ONCE)
        self._order: WeakValueDictionary[Address, asyncio.Lock] = WeakValueDictionary()

    async def store(self, payload: Json, run: Runner) -> None:
        if not (message := self._parse(payload.get("event"))):
            return
        heard = self._incoming(message)
        room = Address(self._name, message.channel)
        if not self._reception.allows(heard.sender):
            # Each mention in a channel starts a chat, and a stranger is refused once in a chat.
            heard = replace(heard, chat=room)
        # In a thread where the bot is answering, `!stop` needs no mention.
        if heard.overheard and heard.text.lower() == "!stop":
            async with self._in_order(heard.chat):
                if await run(lambda: self._reception.is_answering(heard.chat)):
                    await run(lambda: self._reception.receive(replace(heard, overheard=False)))
        elif incoming := self._reception.screen(heard, None if message.thread_ts else room):
            async with self._in_order(incoming.chat):
                await self._receive(incoming, message, run)

    def _parse(self, event: object) -> Message | None:
        """An event that cannot be read is skipped, since sending it again would not help."""
        if not (isinstance(event, dict) and is_new_message_from_a_person(event, self._bot)):
            return None
        try:
            return Message.model_validate(event)
        except ValidationError:  # its text may quote the message
            log.error("%s: skipped an event that cannot be read", self._name)
            return None

    def _incoming(self, message: Message) -> Incoming:
        text = message.as_typed(self._bot)
        return Incoming(
            Address(self._name, message.channel, message.thread),
            key=message.ts,
            sender=message.user,
            text=text,
            may_continue=len(text) >= CUT_CHARACTERS,
            sent_at=float(message.ts),
            overheard=not message.is_for(self._bot),
        )

    def _in_order(self, chat: Address) -> asyncio.Lock:
        """A message must not overtake one whose file is still on its way."""
        return self._order.setdefault(chat, asyncio.Lock())

    async def _receive(self, incoming: Incoming, message: Message, run: Runner) -> None:
        if incoming.overheard or not (message.files and self._reception.allows(message.user)):
            await run(lambda: self._reception.receive(incoming))
        # Slack sends an event again after 3 s, which a download may well take.
        elif not await run(lambda: self._reception.has_stored(incoming)):
            async with self._room_for_files:  # this bounds the bytes that wait in memory
                try:
                    whole = replace(incoming, files=await self._downloader.files(message.files))
                except Unreadable as problem:
                    whole = replace(incoming, problem=str(problem))
                await run(lambda: self._reception.receive(whole))

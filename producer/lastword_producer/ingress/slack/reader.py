"""Hands an event to `Reception`, whether it came through the socket or was posted."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

from lastword_producer.ingress.reception import Incoming, Reception
from lastword_producer.ingress.slack.files import Downloader, Unreadable
from lastword_producer.ingress.slack.messages import Message, is_new_message_from_a_person
from lastword_shared.address import Address
from lastword_shared.errors import Unavailable
from lastword_shared.slack import Json
from lastword_shared.store.records import turn_id

log = logging.getLogger(__name__)

CUT_CHARACTERS = 3500
"""A client cuts a paste at a break before 4000 characters, so the first part may be shorter."""
FILES_AT_ONCE = 8

Runner = Callable[[Callable[[], Awaitable[Any]]], Awaitable[Any]]
"""Runs one step that needs Redis: once, or until Redis is there."""


class Reader:
    def __init__(self, name: str, bot: str, reception: Reception, downloader: Downloader) -> None:
        self._name, self._bot = name, bot
        self._reception, self._store, self._downloader = reception, reception.store, downloader
        self._room_for_files = asyncio.Semaphore(FILES_AT_ONCE)
        self._order: WeakValueDictionary[Address, asyncio.Lock] = WeakValueDictionary()

    async def store(self, payload: Json, run: Runner) -> None:
        """Raises only `Unavailable`, since sending any other event again would not help."""
        try:
            event = payload.get("event")
            if isinstance(event, dict) and is_new_message_from_a_person(event, self._bot):
                message = Message.model_validate(event)
                chat = Address(self._name, message.channel, message.thread)
                # A message must not overtake one whose file is still on its way.
                async with self._order.setdefault(chat, asyncio.Lock()):
                    await self._message(chat, message, run)
        except Unavailable:
            raise
        except Exception as error:  # its text may quote the message
            kind = type(error).__name__
            log.error("%s: skipped an event that cannot be read (%s)", self._name, kind)

    async def _message(self, chat: Address, message: Message, run: Runner) -> None:
        text = message.as_typed(self._bot)
        incoming = Incoming(
            chat,
            key=message.ts,
            sender=message.user,
            text=text,
            may_continue=message.is_direct and len(text) >= CUT_CHARACTERS,
        )
        if not (message.is_for(self._bot) or await run(lambda: self._interrupts(incoming))):
            return
        if not (message.files and self._reception.allows(message.user)):
            await run(lambda: self._reception.receive(incoming))
        # Slack sends an event again after 3 s, which a download may well take.
        elif not await run(lambda: self._store.turns.get(turn_id(str(chat), incoming.key))):
            async with self._room_for_files:  # this bounds the bytes that wait in memory
                try:
                    whole = replace(incoming, files=await self._downloader.files(message.files))
                except Unreadable as problem:
                    whole = replace(incoming, problem=str(problem))
                await run(lambda: self._reception.receive(whole))

    async def _interrupts(self, incoming: Incoming) -> bool:
        """In a thread where the bot is answering, `!stop` needs no mention."""
        if incoming.text.lower() != "!stop":
            return False
        return bool(await self._store.intake.open_turns(incoming.chat))

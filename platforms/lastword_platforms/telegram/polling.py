"""Long polling that confirms an update only once it is stored, which aiogram's own does not."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

from aiogram.methods import GetUpdates

from lastword_platforms.telegram.client import Api
from lastword_platforms.telegram.updates import KINDS, Json, chat_id
from lastword_shared.runtime.role import cancel

POLL_SECONDS = 25
STORE_SECONDS = 0.05
"""How long the next poll waits for a slow update, such as one with a file."""
REPEAT_SECONDS = 0.4
"""The pace of polls that bring nothing new: with an update unconfirmed, they return at once."""


class _GetRawUpdates(GetUpdates):
    """Leaves the updates as JSON, since aiogram fails a whole batch for one that it cannot read."""

    __returning__ = list[Any]


class Poller:
    """Chats are stored side by side, and each chat's updates in their order."""

    def __init__(self, api: Api, store_update: Callable[[Json], Awaitable[None]]) -> None:
        self._api, self._store_update = api, store_update
        self._unconfirmed: dict[int, asyncio.Task[None]] = {}
        self._latest_in_chat: dict[int | None, asyncio.Task[None]] = {}

    async def run(self) -> None:
        offset, previous = None, None
        try:
            while True:
                asked_at = time.monotonic()
                poll = _GetRawUpdates(offset=offset, timeout=POLL_SECONDS, allowed_updates=KINDS)
                batch = await self._api.insist(poll)
                for update in batch:
                    self._start(update)
                if batch == previous:
                    await asyncio.sleep(asked_at + REPEAT_SECONDS - time.monotonic())
                elif self._unconfirmed:
                    await asyncio.wait(self._unconfirmed.values(), timeout=STORE_SECONDS)
                offset, previous = self._confirm(), batch
        finally:
            await cancel(*self._unconfirmed.values())

    def _start(self, update: Any) -> None:
        match update:
            case {"update_id": int(number)} if number not in self._unconfirmed:
                chat = chat_id(update)
                task = asyncio.create_task(self._store(update, self._latest_in_chat.get(chat)))
                self._unconfirmed[number] = self._latest_in_chat[chat] = task

    async def _store(self, update: Json, after: asyncio.Task[None] | None) -> None:
        if after:
            await after
        await self._store_update(update)

    def _confirm(self) -> int | None:
        """Forgets the updates before the first unstored one, and returns the offset that confirms
        them. No offset is kept, because Telegram's ids may start again lower."""
        self._latest_in_chat = {
            chat: task for chat, task in self._latest_in_chat.items() if not task.done()
        }
        offset = None
        for number, task in list(self._unconfirmed.items()):
            if not task.done():
                return number
            self._unconfirmed.pop(number).result()
            offset = number + 1
        return offset

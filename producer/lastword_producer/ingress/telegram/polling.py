"""Long polling that confirms an update only once it is stored, which aiogram's own does not."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from aiogram.methods import GetUpdates

from lastword_producer.ingress.telegram.api import Api
from lastword_producer.ingress.telegram.updates import KINDS, Json, chat_id
from lastword_shared.role import cancel
from lastword_shared.store.link import patiently

POLL_SECONDS = 25
PATIENCE_SECONDS = 0.5
"""How long a slow update, such as one with a file, keeps other chats from being polled."""


class _GetRawUpdates(GetUpdates):
    """Leaves the updates as JSON, since aiogram fails a whole batch for one that it cannot read."""

    __returning__ = list[Any]


class Poller:
    def __init__(self, api: Api, store_update: Callable[[Json], Awaitable[None]]) -> None:
        self._api, self._store_update = api, store_update
        self._unconfirmed: dict[int, asyncio.Task[None]] = {}
        self._latest_in_chat: dict[int | None, asyncio.Task[None]] = {}

    async def run(self) -> None:
        offset = None
        try:
            while True:
                poll = _GetRawUpdates(offset=offset, timeout=POLL_SECONDS, allowed_updates=KINDS)
                offset = await self._take(await self._api.insist(poll))
        finally:
            await cancel(*self._unconfirmed.values())

    async def _take(self, batch: list[Any]) -> int | None:
        """Returns the offset that confirms what is stored. It is taken from this batch alone,
        because Telegram's ids may start again lower, and an old offset would drop those."""
        updates = {
            update["update_id"]: update
            for update in batch
            if isinstance(update, dict) and isinstance(update.get("update_id"), int)
        }
        self._forget_all_but(updates)
        fresh = {n: self._start(u) for n, u in updates.items() if n not in self._unconfirmed}
        self._unconfirmed |= fresh
        if busy := [task for task in self._unconfirmed.values() if not task.done()]:
            await asyncio.wait(busy, timeout=PATIENCE_SECONDS)
        elif batch:  # nothing in it was new, and the server would hand it over again at once
            await asyncio.sleep(PATIENCE_SECONDS)
        unstored = [number for number, task in self._unconfirmed.items() if not task.done()]
        return min(unstored, default=next(reversed(updates)) + 1 if updates else None)

    def _forget_all_but(self, updates: dict[int, Json]) -> None:
        self._unconfirmed = {
            number: task
            for number, task in self._unconfirmed.items()
            if number in updates or not task.done()
        }
        self._latest_in_chat = {
            chat: task for chat, task in self._latest_in_chat.items() if not task.done()
        }

    def _start(self, update: Json) -> asyncio.Task[None]:
        chat = chat_id(update)
        task = asyncio.create_task(self._store_after(self._latest_in_chat.get(chat), update))
        self._latest_in_chat[chat] = task
        return task

    async def _store_after(self, earlier: asyncio.Task[None] | None, update: Json) -> None:
        if earlier:
            await earlier
        await patiently(lambda: self._store_update(update))

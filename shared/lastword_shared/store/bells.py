"""Bells and doorbells, which are lists that workers block on.

One blocking read cannot span two shards. So that a worker needs one connection for each primary and
not for each shard, a primary's bells all hang in its first shard, its porch. A script only says
which bells it would ring, and its caller rings them there. Every listener also looks by itself now
and then, so a ring that is lost costs only time.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from lastword_shared.errors import Unavailable
from lastword_shared.runtime.role import cancel
from lastword_shared.store.link import Link, Ring

PAUSE_SECONDS = 0.5


class Bells:
    def __init__(self, links: Sequence[Link]) -> None:
        self._links = links
        self._waiting: dict[Link, dict[Ring, None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def porch(self, link: Link) -> Link:
        """The shard in which the bells of this one hang."""
        neighbours = (each for each in self._links if each.server is link.server)
        return next((each for each in neighbours if not each.is_away), link)

    def ring(self, link: Link, rings: Sequence[Ring]) -> None:
        """Nobody waits for this, and the rings of one round trip share the next."""
        porch = self.porch(link)
        if porch not in self._waiting:
            task = asyncio.create_task(self._ring(porch))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        self._waiting.setdefault(porch, {}).update(dict.fromkeys(rings))

    async def keep_listening(self, listen: Callable[[Link], Awaitable[None]]) -> None:
        """Calls `listen` again and again for each porch, side by side and through any outage."""
        listeners: dict[Link, asyncio.Task[None]] = {}
        try:
            while True:
                for porch in {self.porch(link) for link in self._links} - listeners.keys():
                    listeners[porch] = asyncio.create_task(self._listen_at(porch, listen))
                await asyncio.wait(
                    listeners.values(), timeout=PAUSE_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                for porch in [porch for porch, task in listeners.items() if task.done()]:
                    listeners.pop(porch).result()
        finally:
            await cancel(*listeners.values())

    async def close(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=PAUSE_SECONDS)
        await cancel(*self._tasks)

    async def _ring(self, porch: Link) -> None:
        with suppress(Unavailable):
            await porch.script("ring", rings=list(self._waiting.pop(porch)))

    async def _listen_at(self, porch: Link, listen: Callable[[Link], Awaitable[None]]) -> None:
        while self.porch(porch) is porch:
            try:
                await listen(porch)
            except Unavailable:
                await asyncio.sleep(PAUSE_SECONDS)

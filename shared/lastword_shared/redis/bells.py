"""Bells and doorbells, which are lists that workers block on.

One blocking read cannot span two shards. So that a worker needs one connection for each primary and
not for each shard, a primary's bells all hang in its first shard, its bell shard. A script only
says which bells it would ring, and its caller rings them there. Every listener also looks by itself
now and then, so a ring that is lost costs only time.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from lastword_shared.errors import Unavailable
from lastword_shared.tasks import cancel, spawn
from .link import Link, Ring

PAUSE_SECONDS = 0.5


class Bells:
    def __init__(self, links: Sequence[Link]) -> None:
        self._links = links
        self._waiting: dict[Link, dict[Ring, None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def bell_shard(self, link: Link) -> Link:
        """The shard in which the bells of this one hang."""
        neighbours = (each for each in self._links if each.server is link.server)
        return next((each for each in neighbours if not each.is_away), link)

    def ring(self, link: Link, rings: Sequence[Ring]) -> None:
        """Nobody waits for this, and the rings of one round trip share the next."""
        bell_shard = self.bell_shard(link)
        if bell_shard not in self._waiting:
            spawn(self._tasks, self._ring(bell_shard))
        self._waiting.setdefault(bell_shard, {}).update(dict.fromkeys(rings))

    async def keep_listening(self, listen: Callable[[Link], Awaitable[None]]) -> None:
        """Calls `listen` again and again for each bell shard, side by side and through outages."""
        listeners: dict[Link, asyncio.Task[None]] = {}
        try:
            while True:
                for shard in set(map(self.bell_shard, self._links)) - listeners.keys():
                    listeners[shard] = asyncio.create_task(self._listen_at(shard, listen))
                await asyncio.wait(
                    listeners.values(), timeout=PAUSE_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                for shard in [shard for shard, task in listeners.items() if task.done()]:
                    listeners.pop(shard).result()
        finally:
            await cancel(*listeners.values())

    async def close(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=PAUSE_SECONDS)
        await cancel(*self._tasks)

    async def _ring(self, bell_shard: Link) -> None:
        with suppress(Unavailable):
            await bell_shard.script("ring", rings=list(self._waiting.pop(bell_shard)))

    async def _listen_at(self, bell_shard: Link, listen: Callable[[Link], Awaitable[None]]) -> None:
        while self.bell_shard(bell_shard) is bell_shard:
            try:
                await listen(bell_shard)
            except Unavailable:
                await asyncio.sleep(PAUSE_SECONDS)

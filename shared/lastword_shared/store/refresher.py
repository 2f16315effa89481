"""Lets many callers share one run of something that asks a server."""

import asyncio
import math
from collections.abc import Awaitable, Callable

from lastword_shared.runtime.role import cancel
from lastword_shared.store.outage import Closed


class Refresher:
    """Runs its action on demand, one run at a time. An error reaches all who wait for that run."""

    def __init__(self, action: Callable[[], Awaitable[None]]) -> None:
        self._action = action
        self._task: asyncio.Task[None] | None = None
        self._started = self._finished = 0
        self._finished_at = -math.inf

    async def refresh(self, max_age: float = 0) -> None:
        """Returns after a run that began after this call, or that ended within `max_age`."""
        if asyncio.get_running_loop().time() - self._finished_at < max_age:
            return
        wanted = self._finished + 1 if max_age else self._started + 1
        while self._finished < wanted:
            task = self.start()
            await asyncio.wait([task])  # Unlike a plain await, this does not cancel it for others.
            if task.cancelled():
                raise Closed
            task.result()

    def start(self) -> asyncio.Task[None]:
        """Starts a run unless one is under way, and does not wait for it."""
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run())
            self._task.add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._task

    async def close(self) -> None:
        if self._task:
            await cancel(self._task)

    async def _run(self) -> None:
        self._started += 1
        await self._action()
        self._finished, self._finished_at = self._started, asyncio.get_running_loop().time()

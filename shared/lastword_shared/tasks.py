"""Helpers for asyncio: cancelling, waiting, backing off, and sharing one run or one wake-up."""

import asyncio
import logging
import math
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from lastword_shared import clock
from lastword_shared.errors import Closed

log = logging.getLogger(__name__)
T = TypeVar("T")
U = TypeVar("U")


class SingleFlight:
    """Runs its action on demand, one run at a time. An error reaches all who wait for that run."""

    def __init__(self, action: Callable[[], Awaitable[None]]) -> None:
        self._action = action
        self._task: asyncio.Future[None] | None = None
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

    def start(self) -> asyncio.Future[None]:
        """Starts a run unless one is under way, and does not wait for it."""
        if self._task is None or self._task.done():
            self._task = detach(self._run())
        return self._task

    async def close(self) -> None:
        if self._task:
            await cancel(self._task)

    async def _run(self) -> None:
        self._started += 1
        await self._action()
        self._finished, self._finished_at = self._started, asyncio.get_running_loop().time()


CLEANUP_SECONDS = 15

FIRST_SECONDS = 0.25


class Backoff:
    """Pauses that double after each failure. Each kind of trouble is logged once while it lasts."""

    def __init__(self, subject: str, longest: float = 4) -> None:
        """`subject` starts each line of the log, as in `telegram: getUpdates`."""
        self._subject, self._longest = subject, longest
        self._pause = FIRST_SECONDS
        self._troubles: set[str] = set()

    async def failed(self, trouble: str = "", at_least: float = 0) -> None:
        """Waits before the next try. `trouble` holds no secret and no message text."""
        if trouble and trouble not in self._troubles:
            self._troubles.add(trouble)
            log.error("%s failed: %s", self._subject, trouble)
        # The jitter keeps the accounts that lost one server from returning to it together.
        pause = self._pause * random.uniform(0.8, 1)
        self._pause = min(self._pause * 2, self._longest)
        await asyncio.sleep(max(pause, at_least))

    def succeeded(self) -> None:
        if self._troubles:
            log.info("%s works again", self._subject)
        self._pause, self._troubles = FIRST_SECONDS, set()


_BEATS = ((110, 1 / 3), (24, 0.08))
"""From so many streams, a beat of so many seconds."""


def beat_for(streams: int) -> float:
    """It is 0 for a quiet process."""
    return next((beat for least, beat in _BEATS if streams >= least), 0)


def on_the_beat(seconds: float, streams: int, offset: float = 0) -> float:
    """A wait of `seconds`, drawn out to end `offset` after a beat if there are many streams.

    Waking costs several times what one delta or one preview does, and commands that are issued
    together share a round trip to Redis. So in a busy process the middle of an answer moves on a
    common beat. Its first words do not, nor does anything in a quiet process.
    """
    beat = beat_for(streams)
    return seconds + (offset - clock.monotonic() - seconds) % beat if beat else seconds


def spawn(tasks: set[asyncio.Task[T]], work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Starts a task, which is among `tasks` until it has ended."""
    tasks.add(task := asyncio.create_task(work))
    task.add_done_callback(tasks.discard)
    return task


def detach(work: Awaitable[T]) -> asyncio.Future[T]:
    """Starts work that its caller may leave behind, so an error that nobody reads is not logged."""
    task = asyncio.ensure_future(work)
    task.add_done_callback(lambda task: task.cancelled() or task.exception())
    return task


async def wait_for(event: asyncio.Event, seconds: float) -> bool:
    """Whether the event was set in time."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


async def cancel(*tasks: asyncio.Future[Any]) -> None:
    """Cancels the tasks, and waits until they have ended.

    A library can drop a cancellation, so a task is cancelled again each `CLEANUP_SECONDS`.
    """
    again: asyncio.TimerHandle

    def cancel_each() -> None:
        nonlocal again
        for task in tasks:
            task.cancel()
        again = asyncio.get_running_loop().call_later(CLEANUP_SECONDS, cancel_each)

    cancel_each()
    try:
        await asyncio.gather(*tasks, return_exceptions=True)
    finally:
        again.cancel()


@asynccontextmanager
async def in_background(*work: Coroutine[Any, Any, T]) -> AsyncIterator[list["asyncio.Task[T]"]]:
    """Runs each piece of work in a task for the length of the block, and then cancels them."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        yield tasks
    finally:
        await cancel(*tasks)


async def until(event: asyncio.Event, work: Awaitable[object]) -> None:
    """Does the work in this task, and cancels it if the event is set first."""

    async def interrupt() -> None:
        await event.wait()
        scope.reschedule(0)

    try:
        async with asyncio.timeout(None) as scope:
            watcher = asyncio.create_task(interrupt())
            try:
                await work
            finally:
                watcher.cancel()
    except TimeoutError:
        if not scope.expired():
            raise


async def first_of(*works: Coroutine[Any, Any, object]) -> None:
    """Runs them until one ends, cancels the others, and raises what that one raised."""
    async with in_background(*works) as tasks:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in ended:
        task.result()


async def map_in_batches(
    work: Callable[[T], Awaitable[U]], items: Sequence[T], size: int
) -> AsyncIterator[tuple[T, U]]:
    """Yields each item with its result, in order. It works on `size` of them at once."""
    for start in range(0, len(items), size):
        batch = items[start : start + size]
        for pair in zip(batch, await asyncio.gather(*map(work, batch)), strict=True):
            yield pair

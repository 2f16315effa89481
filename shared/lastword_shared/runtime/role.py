"""What ingress, agent, delivery and watchdog have in common."""

import asyncio
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from aiohttp import web

ALL_ROLES = ("ingress", "agent", "delivery", "watchdog")
WEDGED_SECONDS = 60
CLEANUP_SECONDS = 15


class Role(ABC):
    name: ClassVar[str]

    def __init__(self) -> None:
        self.started = asyncio.Event()
        self.stopping = asyncio.Event()
        self._pulse = time.monotonic()

    @abstractmethod
    async def run(self) -> None:
        """Sets `started`, works until `stopping` is set, and then winds down."""

    async def catch_up(self) -> None:  # noqa: B027
        """Takes a moment for what a role that stopped before it in this process has left."""

    def mount(self, app: "web.Application") -> None:  # noqa: B027
        """Adds the role's own routes."""

    def pulse(self) -> None:
        """The main loop calls this on each round, also on one that met an outage."""
        self._pulse = time.monotonic()

    @property
    def wedged(self) -> bool:
        return not self.stopping.is_set() and time.monotonic() - self._pulse > WEDGED_SECONDS


async def wait_for(event: asyncio.Event, seconds: float) -> bool:
    """Whether the event was set in time."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


async def cancel(*tasks: "asyncio.Task[object]") -> None:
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

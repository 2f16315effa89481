"""What the four roles have in common, and when one claims work in each shard."""

import asyncio
import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from lastword_shared import clock
from lastword_shared.errors import Unavailable
from lastword_shared.tasks import cancel, wait_for

if TYPE_CHECKING:
    from aiohttp import web

WEDGED_SECONDS = 60


class Role(ABC):
    name: ClassVar[str]

    def __init__(self) -> None:
        self.started = asyncio.Event()
        self.stopping = asyncio.Event()
        self._pulse = clock.monotonic()

    @abstractmethod
    async def run(self) -> None:
        """Sets `started`, works until `stopping` is set, and then winds down."""

    async def catch_up(self) -> None:  # noqa: B027
        """Takes a moment for what a role that stopped before it in this process has left."""

    def mount(self, app: "web.Application") -> None:  # noqa: B027
        """Adds the role's own routes."""

    def pulse(self) -> None:
        """The main loop calls this on each round, also on one that met an outage."""
        self._pulse = clock.monotonic()

    @property
    def wedged(self) -> bool:
        return not self.stopping.is_set() and clock.monotonic() - self._pulse > WEDGED_SECONDS


POLL_SECONDS = 0.5
QUIET_POLL_SECONDS = 3
"""One of many shards is looked at this often while nothing happens there. That is soon enough to
learn of any lease before it lapses, and new work rings a doorbell."""
RESERVED_SECONDS = 0.5
"""Room is kept for a claim this long. A silent shard then no longer keeps it from the others."""
EARLY_SECONDS = 1e-6
"""A timer may fire a rounding error early, and what it was set for then counts as due."""


@dataclass(frozen=True, slots=True)
class _Underway:
    task: asyncio.Task[float]
    limit: int
    reserved_until: float


class ClaimScheduler:
    """Each shard has at most one claim underway, and none waits for another shard's answer.

    `claim(shard, limit)` takes on work, and returns the seconds until that shard's next claim.
    """

    def __init__(
        self,
        shards: int,
        claim: Callable[[int, int], Awaitable[float]],
        room: Callable[[], int],
        at_once: int,
    ) -> None:
        self.quiet_seconds = POLL_SECONDS if shards == 1 else QUIET_POLL_SECONDS
        self._claim, self._room, self._at_once = claim, room, at_once
        self._due = [0.0] * shards
        self._underway: dict[int, _Underway] = {}
        self._changed = asyncio.Event()

    def ring(self, shard: int) -> None:
        self._due[shard] = min(self._due[shard], asyncio.get_running_loop().time())
        self._changed.set()

    async def run(self, role: Role, listen: Coroutine[Any, Any, None]) -> None:
        """Claims until the role is stopping, and then leaves the doorbell to its successor."""
        listening, stopped = asyncio.create_task(listen), asyncio.create_task(role.stopping.wait())
        stopped.add_done_callback(lambda _: self._changed.set())
        role.started.set()
        try:
            while not role.stopping.is_set():
                role.pulse()
                if listening.done():
                    listening.result()
                self._changed.clear()
                self._collect()
                await wait_for(self._changed, self._start_due())
            await asyncio.gather(*(each.task for each in self._underway.values()))
        finally:
            await cancel(listening, stopped, *(each.task for each in self._underway.values()))

    def _collect(self) -> None:
        now = asyncio.get_running_loop().time()
        for shard in [shard for shard, each in self._underway.items() if each.task.done()]:
            wait = self._underway.pop(shard).task.result()
            due = now + wait
            if len(self._due) > 1 and wait in (POLL_SECONDS, QUIET_POLL_SECONDS):
                # Polls that fall together share a round trip to their primary.
                due = (due + EARLY_SECONDS) // wait * wait
            self._due[shard] = min(self._due[shard], due)

    def _start_due(self) -> float:
        """Returns the seconds until there may be more to start."""
        now = asyncio.get_running_loop().time()
        reserved = sum(each.limit for each in self._underway.values() if each.reserved_until > now)
        idle = [shard for shard in range(len(self._due)) if shard not in self._underway]
        for shard in sorted(idle, key=self._due.__getitem__):
            if self._due[shard] > now + EARLY_SECONDS:
                return min(self._due[shard] - now, QUIET_POLL_SECONDS)
            limit = max(0, min(self._room() - reserved, self._at_once))
            if reserved and not limit:
                return RESERVED_SECONDS
            task = asyncio.create_task(self._claim_in(shard, limit))
            task.add_done_callback(lambda _: self._changed.set())
            self._underway[shard] = _Underway(task, limit, now + RESERVED_SECONDS)
            self._due[shard], reserved = math.inf, reserved + limit
        return QUIET_POLL_SECONDS

    async def _claim_in(self, shard: int, limit: int) -> float:
        try:
            return await self._claim(shard, limit)
        except Unavailable:
            return POLL_SECONDS

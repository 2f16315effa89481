"""How a primary is doing: what it says of itself, how full it is, and whether replicas keep up."""

import logging
import math
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from redis.exceptions import ResponseError

from lastword_shared import clock
from lastword_shared.errors import Unavailable
from lastword_shared.tasks import SingleFlight
from lastword_shared.telemetry import metrics
from .connections import Connections
from .outage import Full
from .primary import Primary

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Info:
    command: Callable[..., Awaitable[Any]]
    key: Callable[[str], str]

    async def read(self, section: str = "default") -> dict[str, str]:
        """Returns the fields of a section of INFO, or none where that is forbidden."""
        try:
            lines = (await self.command("INFO", section)).splitlines()
        except ResponseError:
            return {}
        return dict(line.split(":", 1) for line in lines if ":" in line)

    async def is_at_memory_limit(self) -> bool:
        """Finds this out without INFO, by a write that changes nothing."""
        try:
            await self.command("SET", self.key("nothing"), "", "XX")
        except Full:
            return True
        return False


INTAKE_STOPS_AT = 0.9
"""The share of `maxmemory` from which nothing new is accepted."""
MEASURE_SECONDS = 0.25


class Memory:
    def __init__(self, info: Info, on_measured: Callable[[], None]) -> None:
        self.used_share = 0.0
        """It is 0 where Redis has no `maxmemory`."""
        self._limit = 0
        self.measurement = SingleFlight(self._measure)
        self._info, self._on_measured = info, on_measured

    @property
    def is_full(self) -> bool:
        return self.used_share >= INTAKE_STOPS_AT

    async def check_room(self) -> None:
        await self.measurement.refresh(0 if self.is_full else MEASURE_SECONDS)
        if self.is_full:
            raise Full(f"Redis is full: it has used over {INTAKE_STOPS_AT:.0%} of its maxmemory")

    async def read_limit(self) -> int:
        """Returns `maxmemory` in bytes, or 0 if there is none or Redis does not tell."""
        await self.measurement.refresh(MEASURE_SECONDS)
        return self._limit

    async def _measure(self) -> None:
        info = await self._info.read("memory")
        self._limit = int(info.get("maxmemory", 0))
        share = used_share(info) if info else float(await self._info.is_at_memory_limit())
        if self.used_share < INTAKE_STOPS_AT <= share:
            log.warning("Redis has used %.0f%% of its maxmemory: intake has stopped", share * 100)
        elif share < INTAKE_STOPS_AT <= self.used_share:
            log.info("Redis has room again: intake goes on")
        self.used_share = share
        self._on_measured()


def used_share(info: Mapping[str, str]) -> float:
    """The share of `maxmemory` that is in use, counted as Redis itself counts it."""
    if not (limit := int(info.get("maxmemory", 0))):
        return 0
    return (int(info["used_memory"]) - int(info.get("mem_not_counted_for_evict", 0))) / limit


COUNT_SECONDS = 1
WAIT_MILLISECONDS = 2000
REST_SECONDS = 10
"""How long nobody waits for the replicas after they failed to confirm a write."""

# A replica reports to its primary each second, so one with a greater lag has fallen silent.
_FOLLOWING = re.compile(r"state=online,.*lag=[0-2]\b")
# It deletes first, so that a full Redis lets it through.
_WRITE_MARKER = "redis.call('DEL', KEYS[1]) redis.call('SET', KEYS[1], 1, 'PX', 1000)"


class Replicas:
    def __init__(
        self, primary: Primary, connections: Connections, info: Info, on_checked: Callable[[], None]
    ) -> None:
        self.count = SingleFlight(self._count)
        self._confirmation = SingleFlight(self._wait)
        self._primary, self._connections, self._info = primary, connections, info
        self._on_checked = on_checked
        self._following = 0
        self._ever_seen = False
        self._failure, self._failed_at = "", -math.inf
        self.trouble = ""

    @asynccontextmanager
    async def confirming(self) -> AsyncIterator[None]:
        """Ends once the replicas have what the block wrote, or are known to be away.

        Raises `Unavailable` if a failover may have lost it. The caller then writes it again.
        """
        self._connections.check_usable()
        server = await self._primary.locate()
        yield
        await self.count.refresh(COUNT_SECONDS)
        if self._following and not self.trouble:
            await self._confirmation.refresh()
        # A replica that is being promoted looks just like one that is away.
        if await self._primary.locate(afresh=True) is not server:
            raise Unavailable("Redis is unavailable: its primary has moved")
        if self.trouble:
            metrics.UNREPLICATED_WRITES.inc()

    async def check(self) -> str:
        """Returns why no replica confirms writes, or "" if one does or none is expected."""
        await self.count.refresh()
        if self._following:
            await self._confirmation.refresh()
        return self.trouble

    async def close(self) -> None:
        await self.count.close()
        await self._confirmation.close()

    async def _count(self) -> None:
        info = await self._info.read("replication")
        replicas = [line for name, line in info.items() if re.fullmatch(r"slave\d+", name)]
        self._following = sum(bool(_FOLLOWING.search(line)) for line in replicas)
        self._ever_seen = self._ever_seen or self._following > 0
        if not self._following and (self._ever_seen or self._primary.has_replicas):
            self._report("the replica of Redis is away" if info else "Redis refuses INFO")
        elif not self._failure:
            self._report("")
        elif clock.monotonic() > self._failed_at + REST_SECONDS:
            self._confirmation.start()

    async def _wait(self) -> None:
        # WAIT covers the writes of its own connection, and with them all that came earlier.
        # Any replica may be the one to be promoted, so it waits for all that follow.
        write = "EVAL", _WRITE_MARKER, 1, self._info.key("marker")
        wait = "WAIT", max(1, self._following), WAIT_MILLISECONDS
        written, confirmed = await self._connections.round_trip([write, wait])
        if isinstance(written, Exception):
            raise written
        if isinstance(confirmed, ResponseError):
            self._failure = "Redis refuses WAIT, so its replica cannot confirm (allow +wait)"
        elif isinstance(confirmed, Exception):
            raise confirmed
        else:
            self._failure = "" if confirmed else "the replica of Redis does not keep up"
        if self._failure:
            self._failed_at = clock.monotonic()
        self._report(self._failure)

    def _report(self, trouble: str) -> None:
        if trouble and trouble != self.trouble:
            log.warning("%s: intake goes on, and a failover now could lose questions", trouble)
        elif self.trouble and not trouble:
            log.info("the replica of Redis confirms writes again")
        self.trouble = trouble
        self._on_checked()

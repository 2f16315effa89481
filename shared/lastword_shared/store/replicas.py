"""Waits until the replicas have a write, so that a failover cannot lose it."""

import logging
import math
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from redis.exceptions import ResponseError

from lastword_shared.errors import Unavailable
from lastword_shared.runtime import metrics
from lastword_shared.store.connections import Connections
from lastword_shared.store.info import Info
from lastword_shared.store.primary import Primary
from lastword_shared.store.refresher import Refresher

log = logging.getLogger(__name__)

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
        self.count = Refresher(self._count)
        self._confirmation = Refresher(self._wait)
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
        elif time.monotonic() > self._failed_at + REST_SECONDS:
            self._confirmation.start()

    async def _wait(self) -> None:
        # WAIT covers the writes of its own connection, and with them all that came earlier.
        # Any replica may be the one to be promoted, so it waits for all that follow.
        written, confirmed = await self._connections.round_trip(
            [
                ("EVAL", _WRITE_MARKER, 1, self._info.key("marker")),
                ("WAIT", max(1, self._following), WAIT_MILLISECONDS),
            ]
        )
        if isinstance(written, Exception):
            raise written
        if isinstance(confirmed, ResponseError):
            self._failure = "Redis refuses WAIT, so its replica cannot confirm (allow +wait)"
        elif isinstance(confirmed, Exception):
            raise confirmed
        else:
            self._failure = "" if confirmed else "the replica of Redis does not keep up"
        if self._failure:
            self._failed_at = time.monotonic()
        self._report(self._failure)

    def _report(self, trouble: str) -> None:
        if trouble and trouble != self.trouble:
            log.warning("%s: intake goes on, and a failover now could lose questions", trouble)
        elif self.trouble and not trouble:
            log.info("the replica of Redis confirms writes again")
        self.trouble = trouble
        self._on_checked()

"""How full Redis is. Intake stops before the limit, so that what was accepted has room to end."""

import logging
from collections.abc import Callable, Mapping

from lastword_shared.store.info import Info
from lastword_shared.store.outage import Full
from lastword_shared.store.refresher import Refresher

log = logging.getLogger(__name__)

INTAKE_STOPS_AT = 0.9
"""The share of `maxmemory` from which nothing new is accepted."""
MEASURE_SECONDS = 0.25


class Memory:
    def __init__(self, info: Info, on_measured: Callable[[], None]) -> None:
        self.used_share = 0.0
        """It is 0 where Redis has no `maxmemory`."""
        self._limit = 0
        self.measurement = Refresher(self._measure)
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

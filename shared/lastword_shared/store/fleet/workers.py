"""The fleet's last hour: a sample of its workers, backlog and latency every 15 seconds."""

import math
from collections import defaultdict
from dataclasses import dataclass

from lastword_shared import codec
from lastword_shared.redis.link import as_dict
from lastword_shared.redis.scripts import ms
from lastword_shared.redis.shards import Shards
from lastword_shared.store.turns.inspect import Inspector
from lastword_shared.store.turns.sweep import Watch

STEP_SECONDS = 15
KEPT_SECONDS = 3600
LATENCIES_READ = 1000
"""A sample is made of at most this many of each shard's latest acks."""


@dataclass(frozen=True, slots=True)
class Percentiles:
    p50: float
    p95: float
    turns: int


@dataclass(frozen=True, slots=True)
class Sample:
    at: float
    workers: dict[str, int]
    backlog: dict[str, int]
    latency: dict[str, Percentiles]
    """It is in seconds, for the turns that were acked in the step before `at`."""


@dataclass(frozen=True)
class Samples:
    shards: Shards

    async def now(self) -> float:
        """Every watchdog goes by the clock of Redis, so that all mean the same steps."""
        return int(await self.shards.home.script("read_clock")) / 1000

    async def take(self) -> float:
        """Stores the sample of the present step. Returns the seconds until the next step."""
        now = await self.now()
        at = now - now % STEP_SECONDS
        workers = {
            role: len(names) for role, names in (await Inspector(self.shards).workers()).items()
        }
        backlog = await Watch(self.shards).backlog()
        sample = Sample(at, workers, backlog.counts, await self._latency(at))
        await self.shards.home.script(
            "keep_sample", at=ms(at), sample=codec.dump(sample), keep=ms(KEPT_SECONDS)
        )
        return at + STEP_SECONDS - now

    async def read(self, since: float) -> list[Sample]:
        home = self.shards.home
        stored = await home.command("ZRANGEBYSCORE", home.key("samples"), ms(since), "+inf")
        return [codec.load(Sample, sample) for sample in stored]

    async def _latency(self, until: float) -> dict[str, Percentiles]:
        window = (ms(until) - 1, ms(until - STEP_SECONDS), "COUNT", LATENCIES_READ)
        pages = await self.shards.ask_reachable(
            lambda link: link.command("XREVRANGE", link.key("latencies"), *window)
        )
        stages = defaultdict(list)
        for _, fields in (entry for page in pages.values() for entry in page):
            for stage, milliseconds in as_dict(fields).items():
                stages[stage].append(int(milliseconds) / 1000)
        return {stage: _percentiles(sorted(seconds)) for stage, seconds in stages.items()}


def _percentiles(ordered: list[float]) -> Percentiles:
    p50, p95 = (ordered[math.ceil(share * len(ordered)) - 1] for share in (0.5, 0.95))
    return Percentiles(p50, p95, len(ordered))

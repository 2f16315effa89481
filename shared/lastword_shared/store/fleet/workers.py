"""The fleet's live workers and its backlog: now, and as samples of the last hour."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from lastword_shared import codec
from lastword_shared.redis.link import Link, as_dict, named
from lastword_shared.redis.scripts import LEASE_SECONDS, ms
from lastword_shared.redis.shards import Shards
from lastword_shared.store.lists.paging import Position, SortedList

STAGES = (
    "unacked",
    "jobs",
    "jobs_waiting",
    "waiting_for_model",
    "chats",
    "chats_waiting",
    "finals",
    "failed",
    "dead",
)
STEP_SECONDS = 15
KEPT_SECONDS = 3600
LATENCIES_READ = 1000
"""A sample is made of at most this many of each shard's latest acks."""


@dataclass(frozen=True, slots=True)
class Backlog:
    counts: dict[str, int]
    oldest_turn_seconds: float
    oldest_final_seconds: float
    oldest_final: str | None

    @classmethod
    def total(cls, shards: Collection["Backlog"]) -> "Backlog":
        stages = next(iter(shards)).counts
        slowest = max(shards, key=lambda each: (each.oldest_final_seconds, bool(each.oldest_final)))
        return cls(
            {stage: sum(each.counts[stage] for each in shards) for stage in stages},
            max(each.oldest_turn_seconds for each in shards),
            slowest.oldest_final_seconds,
            slowest.oldest_final,
        )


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
class Fleet:
    shards: Shards

    async def heartbeat(
        self, roles: Sequence[str], stored_format: int | None = None, leaving: bool = False
    ) -> dict[Link, str | None]:
        """Lists this process on each primary. Returns the format's number on each that answered."""
        names = [f"{role} {self.shards.worker}" for role in roles]

        async def beat(link: Link) -> Any:
            return await link.script(
                "heartbeat", names=names, format=stored_format, leaving=leaving
            )

        return await self.shards.ask_reachable(beat, await self.shards.locate_primaries())

    async def workers(self) -> dict[str, list[str]]:
        """The names of the live workers, by role."""
        primaries = await self.shards.locate_primaries()
        lists = await self.shards.ask_reachable(lambda link: link.script("list_workers"), primaries)
        return _by_role(list({entry for entries in lists.values() for entry in entries}))

    async def backlog(self) -> Backlog:
        """It leaves out the shards that are away."""
        return Backlog.total((await self.shards.ask_reachable(self.backlog_of)).values())

    async def backlog_within(self, accounts: Collection[str], away: Collection[Link]) -> Backlog:
        """As backlog.lua, for some accounts. It reads each of the fleet's lists through."""
        kinds = "unacked", "jobs", "waiting", "due", "finals", "failed", "dead"
        unacked, jobs, waiting, due, finals, failed, dead = await asyncio.gather(
            *(SortedList(self.shards, kind, away=away).read(accounts) for kind in kinds)
        )
        now = ms(await read_clock(next(link for link in self.shards if link not in away)))
        counts = {
            "unacked": len(unacked),
            "jobs": len(jobs),
            "jobs_waiting": sum(job.score <= now for job in jobs),
            "waiting_for_model": sum(turn.score >= now - ms(LEASE_SECONDS) for turn in waiting),
            "chats": len(due),
            "chats_waiting": sum(chat.score <= now for chat in due),
            "finals": len(finals),
            "failed": len(failed),
            "dead": len(dead),
        }
        turn, final = (min(each, default=Position(now, "")) for each in (unacked, finals))
        ages = (now - turn.score) / 1000, (now - final.score) / 1000
        return Backlog(counts, *ages, final.id or None)

    async def backlog_of(self, link: Link) -> Backlog:
        found = named(await link.script("backlog"))
        counts = {stage: getattr(named(found.counts), stage) for stage in STAGES}
        return Backlog(counts, found.turn_age / 1000, found.final_age / 1000, found.oldest_final)


@dataclass(frozen=True)
class Samples:
    shards: Shards

    async def now(self) -> float:
        """Every watchdog goes by the clock of Redis, so that all mean the same steps."""
        return await read_clock(self.shards.home)

    async def take(self) -> float:
        """Stores the sample of the present step. Returns the seconds until the next step."""
        now = await self.now()
        at = now - now % STEP_SECONDS
        workers = {role: len(names) for role, names in (await Fleet(self.shards).workers()).items()}
        backlog = await Fleet(self.shards).backlog()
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


async def read_clock(link: Link) -> float:
    """The time in Unix seconds, by the clock of that shard's primary."""
    return int(await link.script("read_clock")) / 1000


def _percentiles(ordered: list[float]) -> Percentiles:
    p50, p95 = (ordered[math.ceil(share * len(ordered)) - 1] for share in (0.5, 0.95))
    return Percentiles(p50, p95, len(ordered))


def _by_role(entries: Sequence[str]) -> dict[str, list[str]]:
    workers: dict[str, list[str]] = {}
    for entry in sorted(entries):
        role, _, name = entry.partition(" ")
        workers.setdefault(role, []).append(name)
    return workers

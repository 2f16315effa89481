"""What watches over the fleet: the watchdog's sweep, heartbeats and Redis's own settings."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from redis.exceptions import ResponseError

from lastword_shared.model.events import Event, entry_order, read_event
from lastword_shared.model.turn import TurnRecord
from lastword_shared.redis.link import Link, as_dict
from lastword_shared.redis.scripts import ms
from lastword_shared.redis.shards import Shards
from lastword_shared.store.turns.attempts import Closing
from lastword_shared.store.turns.follow import just_before


@dataclass(frozen=True, slots=True)
class Repair:
    turn: str
    chat: str
    kind: str


@dataclass(frozen=True, slots=True)
class Sweep:
    next_offset: int
    """It is 0 once the sweep has come to the end."""
    repairs: list[Repair]
    orphans: list[str]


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


@dataclass(frozen=True)
class Watch:
    shards: Shards

    async def sweep(
        self,
        offset: int,
        count: int,
        *,
        judge: bool,
        max_tries: int,
        give_up: float,
        shard: int = 0,
    ) -> Sweep:
        """Only with `judge` does a lapsed lease mean that a producer is gone."""
        link = self.shards[shard]
        next_offset, repairs, orphans = await link.script(
            "sweep",
            offset=offset,
            count=count,
            steady=judge and link.steady,
            max_tries=max_tries,
            give_up=ms(give_up),
        )
        for turn in orphans:
            self.shards.remember(turn, link)
        return Sweep(next_offset, [Repair(*repair) for repair in repairs], list(orphans))

    async def events_of(self, turn: TurnRecord) -> list[Event]:
        """Reads the chat's stream from the turn's start, a page at a time."""
        link = self.shards.of_chat(turn.chat)
        events: list[Event] = []
        after = "{}-{}".format(*just_before(entry_order(turn.start_id)))
        while True:
            (page,) = await link.script("read_ranges", ranges=[(turn.chat, after)], alone=True)
            if not page:
                return events
            after = page[-1][0]
            for entry_id, fields in page:
                with suppress(ValueError):
                    if (event := read_event(entry_id, as_dict(fields))).turn == turn.id:
                        events.append(event)

    async def abandon(self, turn: TurnRecord, closing: Closing, error: str) -> bool:
        """Closes an orphan, unless it has changed since `turn` was read."""
        link = self.shards.of_chat(turn.chat)
        closed = await link.script(
            "abandon",
            turn=turn.id,
            attempt=turn.attempt,
            seq=turn.seq,
            closing=closing.as_argument(),
            error=error,
            erased_at=turn.chat_erased_at,
        )
        return bool(closed)

    async def has_open_work(self, link: Link) -> bool:
        """One cheap command, by which the watchdog passes over a quiet shard."""
        lists = "unacked", "prompts", "relays", "scheduled"
        return bool(await link.command("EXISTS", *map(link.key, lists)))

    async def backlog(self) -> Backlog:
        """It leaves out the shards that are away."""
        return Backlog.total((await self.shards.ask_reachable(self.backlog_of)).values())

    async def backlog_of(self, link: Link) -> Backlog:
        counts, turn_age, final_age, oldest = await link.script("backlog")
        stages = {stage: int(count) for stage, count in as_dict(counts).items()}
        return Backlog(stages, turn_age / 1000, final_age / 1000, oldest)

    async def heartbeat(self, roles: Sequence[str], leaving: bool = False) -> list[Link]:
        """Each primary lists the workers. Returns a shard of each one that answered."""
        names = [f"{role} {self.shards.worker}" for role in roles]
        answers = await self.shards.ask_reachable(
            lambda link: link.script("heartbeat", names=names, leaving=leaving),
            await self.shards.locate_primaries(),
        )
        return list(answers)

    async def durability(self) -> dict[str, str]:
        """That of the primary about which there is most to warn."""
        primaries = await self.shards.locate_primaries()
        found = await self.shards.ask_reachable(self.durability_of, primaries)
        return max(found.values(), key=lambda config: len(durability_warnings(config)))

    async def durability_of(self, link: Link) -> dict[str, str]:
        """`maxmemory-policy`, `appendonly` and `appendfsync`, as far as Redis will tell."""
        found = {}
        info = await link.info.read()  # Managed services forbid CONFIG, but seldom INFO.
        if "maxmemory_policy" in info:
            found["maxmemory-policy"] = info["maxmemory_policy"]
        if "aof_enabled" in info:
            found["appendonly"] = "yes" if info["aof_enabled"] == "1" else "no"
        with suppress(ResponseError):
            found |= as_dict(await link.command("CONFIG", "GET", "appendfsync"))
        return found


def durability_warnings(config: dict[str, str]) -> list[str]:
    warnings = []
    if (policy := config.get("maxmemory-policy", "noeviction")) != "noeviction":
        warnings.append(
            f"Redis may evict answers (maxmemory-policy {policy}): set maxmemory-policy noeviction"
        )
    if config.get("appendonly") == "no":
        warnings.append("Redis will lose answers if it restarts: set appendonly yes")
    return warnings

"""What watches over the fleet: the watchdog's sweep, heartbeats and Redis's own settings."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from redis.exceptions import ResponseError

from lastword_shared.protocol.events import Event, entry_order, read_event
from lastword_shared.protocol.turn import TurnRecord
from lastword_shared.store.follow import just_before
from lastword_shared.store.link import Link, as_dict, ms
from lastword_shared.store.records import Closing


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


@dataclass(frozen=True)
class Watch:
    link: Link

    async def sweep(
        self, offset: int, count: int, *, judge: bool, max_tries: int, give_up: float
    ) -> Sweep:
        """Only with `judge` does a lapsed lease mean that a producer is gone."""
        next_offset, repairs, orphans = await self.link.script(
            "sweep",
            offset=offset,
            count=count,
            steady=judge and self.link.steady,
            max_tries=max_tries,
            give_up=ms(give_up),
        )
        return Sweep(next_offset, [Repair(*repair) for repair in repairs], list(orphans))

    async def events_of(self, turn: TurnRecord) -> list[Event]:
        """Reads the chat's stream from the turn's start, a page at a time."""
        events: list[Event] = []
        after = "{}-{}".format(*just_before(entry_order(turn.start_id)))
        while True:
            (page,) = await self.link.script("read_ranges", ranges=[(turn.chat, after)], alone=True)
            if not page:
                return events
            after = page[-1][0]
            for entry_id, fields in page:
                with suppress(ValueError):
                    if (event := read_event(entry_id, as_dict(fields))).turn == turn.id:
                        events.append(event)

    async def abandon(self, turn: TurnRecord, closing: Closing, error: str) -> bool:
        """Closes an orphan, unless it has changed since `turn` was read."""
        closed = await self.link.script(
            "abandon",
            turn=turn.id,
            attempt=turn.attempt,
            seq=turn.seq,
            closing=closing.as_argument(),
            error=error,
        )
        return bool(closed)

    async def backlog(self) -> Backlog:
        counts, turn_age, final_age, oldest = await self.link.script("backlog")
        stages = {stage: int(count) for stage, count in as_dict(counts).items()}
        return Backlog(stages, turn_age / 1000, final_age / 1000, oldest)

    async def heartbeat(self, roles: Sequence[str], leaving: bool = False) -> None:
        names = [f"{role} {self.link.worker}" for role in roles]
        await self.link.script("heartbeat", names=names, leaving=leaving)

    async def durability(self) -> dict[str, str]:
        """`maxmemory-policy`, `appendonly` and `appendfsync`, as far as Redis will tell."""
        found = {}
        info = await self.link.info.read()  # Managed services forbid CONFIG, but seldom INFO.
        if "maxmemory_policy" in info:
            found["maxmemory-policy"] = info["maxmemory_policy"]
        if "aof_enabled" in info:
            found["appendonly"] = "yes" if info["aof_enabled"] == "1" else "no"
        with suppress(ResponseError):
            found |= as_dict(await self.link.command("CONFIG", "GET", "appendfsync"))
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

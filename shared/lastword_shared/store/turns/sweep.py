"""The watchdog's sweep: finds the turns that have stalled, and restarts or closes them."""

from dataclasses import dataclass

from lastword_shared.model.events import Event, id_before
from lastword_shared.model.turn import TurnRecord
from lastword_shared.redis.link import Link, named
from lastword_shared.redis.scripts import ms
from lastword_shared.redis.shards import Shards
from .attempts import Closing
from .follow import events_in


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


@dataclass(frozen=True)
class Sweeper:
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
        reply = await link.script(
            "sweep",
            offset=offset,
            count=count,
            steady=judge and link.steady,
            max_tries=max_tries,
            give_up=ms(give_up),
        )
        found = named(reply)
        for turn in found.orphans:
            self.shards.remember(turn, link)
        repairs = [Repair(**vars(named(repair))) for repair in found.repairs]
        return Sweep(found.next_offset, repairs, found.orphans)

    async def events_of(self, turn: TurnRecord) -> list[Event]:
        """Reads the chat's stream from the turn's start, a page at a time."""
        link = self.shards.of_chat(turn.chat)
        events: list[Event] = []
        after = id_before(turn.progress.start_id)
        while True:
            (page,) = await link.script("read_ranges", ranges=[(turn.chat, after)], alone=True)
            if not page:
                return events
            after = page[-1][0]
            events += [event for event in events_in(page) if event.turn == turn.id]

    async def abandon(self, turn: TurnRecord, closing: Closing, error: str) -> bool:
        """Closes an orphan, unless it has changed since `turn` was read."""
        link = self.shards.of_chat(turn.chat)
        closed = await link.script(
            "abandon",
            turn=turn.id,
            attempt=turn.progress.attempt,
            seq=turn.progress.seq,
            closing=closing.as_argument(),
            error=error,
            erased_at=turn.conversation.erased_at,
        )
        return bool(closed)

    async def has_open_work(self, link: Link) -> bool:
        """One cheap command, by which the watchdog passes over a quiet shard."""
        lists = "unacked", "prompts", "relays", "scheduled", "pause_ends"
        return bool(await link.command("EXISTS", *map(link.key, lists)))

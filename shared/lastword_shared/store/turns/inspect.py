"""What an operator reads and repairs: a turn with all that it waits for, and the dead letters."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Literal

from lastword_shared.errors import InvalidInput, NotFound
from lastword_shared.model.address import Address
from lastword_shared.model.events import entry_order
from lastword_shared.model.turn import TurnRecord, turn_id
from lastword_shared.redis.link import Link, as_dict, named
from lastword_shared.redis.shards import Shards
from lastword_shared.store.files.files import Files
from lastword_shared.store.fleet.workers import Fleet
from lastword_shared.store.lists.paging import Listing, ListQuery, SortedList
from .attempts import Turns, record_in

TURNS_AT_ONCE = 4
"""Each comes with its whole final, which may be large."""

TurnListKind = Literal["unacked", "failed", "dead"]


@dataclass(frozen=True, slots=True)
class TurnSnapshot:
    """A turn and what surrounds it, at one instant. Times are Unix seconds by Redis's clock."""

    now: float
    turn: TurnRecord
    chat: Mapping[str, str]
    """The chat's `state` hash."""
    shown_first: str | None
    """The open turn that began before all others in the chat."""
    room_parked_for: float
    account_parked_for: float
    has_job: bool
    is_due: bool
    workers: Mapping[str, list[str]]


@dataclass(frozen=True)
class Inspector:
    shards: Shards

    async def parked_for(self, name: str) -> float:
        """The seconds that a room or an account has yet to wait."""
        # Every shard knows of an account's wait, so any that answers will do.
        links = [self.shards.of_chat(name)] if ":" in name else await self.shards.locate_primaries()
        left = await self.shards.ask_reachable(
            lambda link: link.command("PTTL", link.key("parked", name)), links
        )
        return _seconds(max(left.values()))

    async def snapshot(self, turn: str) -> TurnSnapshot:
        found = await self.snapshots([turn] if turn.isalnum() else [])
        if not found:
            raise _no_turn(turn)
        return found[0]

    async def snapshots(self, turns: Sequence[str]) -> list[TurnSnapshot]:
        """Leaves out the turns that no longer exist."""
        replies = []
        for start in range(0, len(turns), TURNS_AT_ONCE):
            some = turns[start : start + TURNS_AT_ONCE]
            replies += await asyncio.gather(*map(self._read_snapshot, some))
        workers = await Fleet(self.shards).workers() if replies else {}
        found = (
            _snapshot(turn, named(reply), workers)
            for turn, reply in zip(turns, replies, strict=True)
            if reply
        )
        return list(filter(None, found))

    async def list_latest(
        self, kind: TurnListKind, query: ListQuery, away: Collection[Link] = ()
    ) -> Listing[TurnSnapshot]:
        """Each page goes further back. Within it, the oldest turn comes first."""
        turns = SortedList(self.shards, kind, is_descending=True, away=away)
        return await self.in_order(await turns.page(query))

    async def list_oldest(
        self, kind: TurnListKind, query: ListQuery, away: Collection[Link] = ()
    ) -> list[TurnSnapshot]:
        page = await SortedList(self.shards, kind, away=away).page(query)
        return await self.snapshots(page.rows)

    async def list_turns(self, chat: Address, query: ListQuery) -> Listing[TurnSnapshot]:
        """As `list_latest`, for all the turns of one chat."""
        turns = SortedList(self.shards, "turns", str(chat), is_descending=True)
        return await self.in_order(await turns.page(query))

    async def in_order(self, latest_first: Listing[str]) -> Listing[TurnSnapshot]:
        """Reads a page of turns, and puts the oldest first."""
        return Listing(await self.snapshots(latest_first.rows[::-1]), latest_first.next)

    async def latest_turns(self, chat: Address, count: int) -> list[TurnSnapshot]:
        return (await self.list_turns(chat, ListQuery(count))).rows

    async def latest_dead(self, count: int) -> list[TurnSnapshot]:
        return (await self.list_latest("dead", ListQuery(count))).rows

    async def retry(self, turn: str) -> tuple[str, bool]:
        """The turn that delivers this dead one again, and whether this call made it."""
        link = await self.shards.of_turn(turn)
        dead = await self.get_dead(turn)
        again = turn_id(dead.chat, f"retry of {turn}")
        if dead.final and not dead.retried_as:
            await Files(self.shards).copy(dead.chat, turn, again, dead.final.media)
        made = await link.script("retry_dead", dead=turn, turn=again, worker=self.shards.worker)
        if made is None:
            raise _no_turn(turn)
        return again, bool(made)

    async def drop(self, turn: str) -> bool:
        """Whether the dead turn was still among the dead letters."""
        link = await self.shards.of_turn(turn)
        await self.get_dead(turn)
        return bool(await link.script("drop_dead", turn=turn))

    async def get_dead(self, turn: str) -> TurnRecord:
        stored = await Turns(self.shards).get(turn)
        if stored is None:
            raise _no_turn(turn)
        if stored.state != "dead":
            raise InvalidInput(f"turn {turn} is not a dead letter: it is {stored.state}")
        return stored

    async def _read_snapshot(self, turn: str) -> Any:
        return await (await self.shards.of_turn(turn)).script("snapshot_turn", turn=turn)


def _seconds(time_to_live: int) -> float:
    return max(time_to_live, 0) / 1000


def _no_turn(turn: str) -> NotFound:
    return NotFound(f"there is no turn {turn[:80]!r}, or it has expired: try `lastword turns CHAT`")


def _snapshot(
    turn: str, reply: SimpleNamespace, workers: Mapping[str, list[str]]
) -> TurnSnapshot | None:
    if not (record := record_in(turn, reply)):
        return None
    first = min(
        map(named, reply.started), key=lambda each: entry_order(each.start_id), default=None
    )
    return TurnSnapshot(
        now=reply.now / 1000,
        turn=record,
        chat=as_dict(reply.chat),
        shown_first=first.turn if first else None,
        room_parked_for=_seconds(reply.room_parked_for),
        account_parked_for=_seconds(reply.account_parked_for),
        has_job=bool(reply.has_job),
        is_due=bool(reply.is_due),
        workers=workers,
    )

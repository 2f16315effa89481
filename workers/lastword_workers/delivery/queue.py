"""A chat's open turns, in the order in which they are shown.

However many wait, the stream is read a page at a time and only as far as the first turn needs. A
turn that is further back is known by the ids of its entries alone, and is loaded when it comes up.
"""

import asyncio
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Container, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from lastword_shared.errors import Unavailable
from lastword_shared.model.events import Event, Finished, entry_order
from lastword_shared.model.turn import TurnRecord
from lastword_shared.redis.outage import retry_redis
from lastword_shared.store import Store
from lastword_shared.store.delivery.chats import Lease
from .record import overtaken
from .turn import OwnedTurn, entries_of

PATIENCE_SECONDS = 3
"""A finished turn waits so long for an earlier one that is still being written."""


@dataclass(slots=True)
class _Unloaded:
    stored: TurnRecord
    """It has only the few fields that `Chats.read_head` reads."""
    after: str
    """The stream has none of the turn's entries up to this id."""
    finished_at: float | None
    entries: set[str] = field(default_factory=set)

    def add_events(self, events: Sequence[Event]) -> None:
        self.entries.update(entries_of(events))
        for final in (event for event in events if isinstance(event, Finished)):
            self.finished_at = self.finished_at or entry_order(final.id)[0] / 1000


class TurnQueue:
    def __init__(
        self,
        store: Store,
        lease: Lease,
        own: Callable[[TurnRecord], OwnedTurn],
        as_owner: Callable[[Callable[[], Awaitable[Any]]], Awaitable[Any]],
        now: Callable[[], float],
    ) -> None:
        """`own` makes a turn ready for delivery, and `as_owner` runs whatever needs the lease."""
        self._store, self._lease, self._own, self._as_owner = store, lease, own, as_owner
        self._turns: dict[str, OwnedTurn | _Unloaded] = {}
        self._now = now
        self._overtaking = ""
        """This turn has gone ahead, and keeps its lead so that its pages stay together."""
        self._read_to = "0"
        self._is_behind = True
        """Whether entries after `_read_to` may be waiting, pending ones among them."""
        self._was_full = False

    @property
    def loaded(self) -> list[OwnedTurn]:
        return [turn for turn in self._turns.values() if isinstance(turn, OwnedTurn)]

    @property
    def has_a_final(self) -> bool:
        return any(turn.transcript.final for turn in self.loaded)

    async def first(self, passed: Container[str]) -> OwnedTurn | None:
        """The first turn that is not among `passed`, with all that it has said so far."""
        while True:
            turn = self._next(passed)
            if isinstance(turn, _Unloaded):
                await self._load(turn)
            elif self._is_behind and not (turn and turn.transcript.final):
                await self.read(listen=False)
            else:
                return turn

    async def read(self, listen: bool) -> bool:
        """Reads one page, and tells whether it had any news."""
        after = self._read_to
        by_turn = defaultdict(list)
        for event in await self._as_owner(partial(self._read_page, listen)):
            by_turn[event.turn].append(event)
        if unknown := [name for name in by_turn if name not in self._turns]:
            await self._line_up(unknown, after)
        for name, events in by_turn.items():
            if turn := self._turns.get(name):
                turn.add_events(events)
            else:
                await self._discard(name, [event.id for event in events])
        return bool(by_turn)

    def remove(self, turn: OwnedTurn) -> None:
        del self._turns[turn.id]

    async def check_silent_turns(self) -> None:
        """The hash is the truth, and the stream may have kept a turn's end from us."""
        for turn in [turn for turn in self.loaded if not turn.transcript.final]:
            state = await retry_redis(partial(self._store.turns.state, turn.id))
            if state is None:
                await self._discard(turn.id, list(turn.entries))
            elif state == "finished":
                self._read_to, self._is_behind = "0", True
                if stored := await retry_redis(partial(self._store.turns.get, turn.id)):
                    turn.take_final(stored)

    def _next(self, passed: Container[str]) -> OwnedTurn | _Unloaded | None:
        """A turn that is still being written lets notices go ahead, and soon any finished turn."""
        if self._overtaking in self._turns and self._overtaking not in passed:
            return self._turns[self._overtaking]
        turns = (turn for name, turn in self._turns.items() if name not in passed)
        first = next(turns, None)
        if not isinstance(first, OwnedTurn) or first.transcript.final:
            return first
        if not (ahead := next(filter(self._may_go_ahead, turns), None)):
            return first
        self._overtaking = ahead.stored.id
        for turn in (turn for turn in self.loaded if not turn.transcript.final):
            turn.receipts = overtaken(turn.receipts)
        return ahead

    def _may_go_ahead(self, turn: OwnedTurn | _Unloaded) -> bool:
        waited = self._now() - (turn.finished_at or math.inf)
        return turn.stored.source == "notice" or waited >= PATIENCE_SECONDS

    async def _read_page(self, listen: bool) -> list[Event]:
        after = self._read_to if self._is_behind else None
        try:
            page = await self._store.chats.read_page(
                self._lease, pending_after=after, listen=listen, bulky=self._was_full
            )
        except Unavailable:
            self._is_behind = True  # What a lost reply held is pending now.
            raise
        self._read_to = page.last_id or self._read_to
        self._is_behind = self._was_full = page.is_full
        return page.events

    async def _line_up(self, names: Sequence[str], after: str) -> None:
        async def meet(name: str, whole: bool) -> None:
            read = self._store.turns.get if whole else self._store.chats.read_head
            stored = await retry_redis(partial(read, name))
            if stored and self._is_ours(stored):
                unloaded = _Unloaded(stored, after, stored.progress.finished_at)
                self._turns[name] = self._own(stored) if whole else unloaded

        # The first turn of an idle chat is loaded at once, so that its page need not be read again.
        is_idle = not self._turns
        await asyncio.gather(*(meet(name, is_idle and name == names[0]) for name in names))
        self._turns = dict(sorted(self._turns.items(), key=lambda item: _order(item[1].stored)))

    async def _load(self, waiting: _Unloaded) -> None:
        stored = await retry_redis(partial(self._store.turns.get, waiting.stored.id))
        if not (stored and self._is_ours(stored)):
            return await self._discard(waiting.stored.id, list(waiting.entries))
        turn = self._turns[stored.id] = self._own(stored)
        turn.entries |= waiting.entries
        if not turn.transcript.final:
            self._read_to = min(self._read_to, waiting.after, key=entry_order)
            self._is_behind = True

    def _is_ours(self, stored: TurnRecord) -> bool:
        return not stored.settled and stored.chat == self._lease.chat

    async def _discard(self, name: str, entries: list[str]) -> None:
        await self._as_owner(partial(self._store.chats.discard, self._lease, name, entries))
        self._turns.pop(name, None)


def _order(stored: TurnRecord) -> tuple[int, int]:
    return entry_order(stored.progress.start_id or "0")

"""One worker's reading of one shard's journal, for one sink."""

import logging
import secrets
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from typing import Any

from lastword_shared.errors import Fenced
from lastword_shared.model.journal import Entry
from lastword_shared.model.turn import TurnRecord
from lastword_shared.redis.link import Link, as_dict, named
from lastword_shared.redis.scripts import ms
from lastword_shared.store.turns.attempts import record_in

log = logging.getLogger(__name__)

ENTRIES_AT_ONCE = 1000
TURNS_AT_ONCE = 100


class SinkReader:
    """It works while its lease lasts, and raises `Fenced` after that. It outlives an outage."""

    def __init__(self, link: Link, sink: str, bound_seconds: float) -> None:
        self.link, self.sink, self._bound = link, sink, ms(bound_seconds)
        self._token = secrets.token_hex(8)
        self._unacked: OrderedDict[str, None] = OrderedDict()
        """The positions that it has handed out, oldest first."""
        self._latest = ""
        self._pending_after: str | None = "0"
        """It is set while Redis may have pending entries that were not handed out."""

    async def acquire(self) -> bool:
        return await self._lease()

    async def renew(self) -> bool:
        return await self._lease(renew=True)

    async def resign(self) -> None:
        await self._lease(resign=True)

    async def read(self, count: int) -> list[Entry]:
        """Up to so many further entries, or none. Those that were left unacked come first."""
        while True:
            # If the reply is lost, its entries are pending.
            after, self._pending_after = self._pending_after, "0"
            page = named(
                await self._script(
                    "read_journal",
                    count=min(count, ENTRIES_AT_ONCE),
                    pending_after=after,
                    is_idle=not self._unacked,
                )
            )
            self._pending_after = page.entries[-1][0] if page.are_pending else None
            if trimmed := [position for position, fields in page.entries if not fields]:
                await self._script("ack_journal", positions=trimmed)
            entries = [
                Entry.of(position, as_dict(fields))
                for position, fields in page.entries
                if fields and position not in self._unacked
            ]
            if entries:
                self._unacked.update(dict.fromkeys(entry.position for entry in entries))
                self._latest = entries[-1].position
            if entries or not page.entries:
                return entries

    async def ack(self, entries: Sequence[Entry]) -> None:
        for start in range(0, len(entries), ENTRIES_AT_ONCE):
            some = dict.fromkeys(each.position for each in entries[start : start + ENTRIES_AT_ONCE])
            oldest = next((each for each in self._unacked if each not in some), f"({self._latest}")
            await self._script("ack_journal", positions=list(some), unread_from=oldest)
            for position in some:
                self._unacked.pop(position, None)

    async def report(self, error: str) -> None:
        """Says what keeps the sink from going on, for `status`. An empty text takes that back."""
        await self._script("ack_journal", error=error[:300])

    async def load(self, entries: Iterable[Entry]) -> dict[str, TurnRecord]:
        """The turns of these entries, by id. One that is gone or cannot be read is left out."""
        accepted = {entry.turn: entry.facts.get("accepted_at") for entry in entries if entry.turn}
        waiting, turns = list(accepted), {}
        while waiting:
            page = await self.link.script("load_turns", turns=waiting[:TURNS_AT_ONCE])
            for name, reply in zip(waiting, page, strict=False):
                try:
                    turn = record_in(name, named(reply))
                except ValueError:
                    log.error("a sink cannot read a turn", extra={"turn": name})
                    continue
                if turn and str(round(turn.accepted_at * 1000)) == accepted[name]:
                    turns[name] = turn
            waiting = waiting[len(page) :]
        return turns

    async def _lease(self, renew: bool = False, resign: bool = False) -> bool:
        reply = await self.link.script(
            "lease_sink",
            sink=self.sink,
            token=self._token,
            bound=self._bound,
            renew=renew,
            resign=resign,
        )
        return bool(reply)

    async def _script(self, name: str, **arguments: Any) -> Any:
        reply = await self.link.script(name, sink=self.sink, token=self._token, **arguments)
        if reply is None:
            raise Fenced(f"the sink {self.sink} has another worker")
        return reply

"""One worker's reading of one shard's journal, for one sink."""

import logging
import secrets
from collections.abc import Iterable, Sequence
from typing import Any

from lastword_shared.errors import Fenced
from lastword_shared.model.events import id_before
from lastword_shared.model.journal import Entry
from lastword_shared.model.turn import TurnRecord
from lastword_shared.redis.link import Link, as_dict, named
from lastword_shared.redis.scripts import ms
from lastword_shared.store.turns.attempts import record_in

log = logging.getLogger(__name__)

ENTRIES_AT_ONCE = 1000
TURNS_AT_ONCE = 100


class SinkReader:
    """It works while its lease lasts, and raises `Fenced` after that. It outlives an outage,
    unless Redis has lost some of its acks."""

    def __init__(self, link: Link, sink: str, bound_seconds: float) -> None:
        self.link, self.sink, self._bound = link, sink, ms(bound_seconds)
        self._token = secrets.token_hex(8)
        self._unacked: set[str] = set()
        """The positions that it has handed out, and that the sink still holds."""
        self._latest = ""
        self._acks = 0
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
            entries = [e for e in await self._entries_in(page) if e.position not in self._unacked]
            if entries:
                self._unacked.update(entry.position for entry in entries)
                self._latest = entries[-1].position
            if entries or not page.entries:
                return entries

    async def ack(self, entries: Sequence[Entry]) -> None:
        for start in range(0, len(entries), ENTRIES_AT_ONCE):
            some = [each.position for each in entries[start : start + ENTRIES_AT_ONCE]]
            await self._ack(positions=some, unread_from=f"({self._latest}")
            self._unacked.difference_update(some)

    def set_aside(self, entries: Iterable[Entry]) -> None:
        """Forgets entries without acking them, so that they take no memory. `reread` has them, and
        after an outage `read` may give them again too."""
        self._unacked.difference_update(entry.position for entry in entries)

    async def reread(self, start: str, count: int) -> list[Entry]:
        """Up to so many entries that were read and not acked, from this position on."""
        while True:
            page = named(
                await self._script(
                    "read_journal",
                    count=min(count, ENTRIES_AT_ONCE),
                    pending_after=id_before(start),
                    only_pending=True,
                )
            )
            if (entries := await self._entries_in(page)) or not page.entries:
                return entries

    async def report(self, error: str) -> None:
        """Says what keeps the sink from going on, for `status`. An empty text takes that back."""
        await self._ack(error=error[:300])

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

    async def _entries_in(self, page: Any) -> list[Entry]:
        """It acks those that were pending for so long that the journal has let go of them."""
        if trimmed := [position for position, fields in page.entries if not fields]:
            await self._ack(positions=trimmed)
        return [Entry.of(position, as_dict(fields)) for position, fields in page.entries if fields]

    async def _ack(self, **arguments: Any) -> None:
        self._acks = named(await self._script("ack_journal", **arguments)).acks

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
        reply = await self.link.script(
            name, sink=self.sink, token=self._token, acks=self._acks, **arguments
        )
        if reply is None:
            raise Fenced(f"the sink {self.sink} must be read anew")
        return reply

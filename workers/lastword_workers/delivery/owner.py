"""Runs the reconciler for one chat, for as long as this worker holds its lease."""

import asyncio
import logging
import math
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sized
from dataclasses import replace
from functools import partial
from typing import TypeVar

from lastword_shared import codec
from lastword_shared.errors import Fenced, Unavailable
from lastword_shared.protocol.address import Address
from lastword_shared.protocol.events import Event
from lastword_shared.runtime.beat import on_the_beat
from lastword_shared.runtime.role import wait_for
from lastword_shared.seam.adapter import (
    Adapter,
    BadCredentials,
    Done,
    Outcome,
    Throttled,
    Unknown,
)
from lastword_shared.seam.budget import Priority
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.chats import Lease, Park
from lastword_shared.store.outage import patiently
from lastword_workers.delivery import signals
from lastword_workers.delivery.calls import perform
from lastword_workers.delivery.plan import Ack, Act, Wait
from lastword_workers.delivery.record import crashed, intend, login_pause, record, written_late
from lastword_workers.delivery.turn import OwnedTurn

log = logging.getLogger(__name__)
T = TypeVar("T")

PARK_SECONDS = 2
"""A wait longer than this, which no event could shorten, is spent in the schedule."""
REREAD_SECONDS = 3
"""An outage can swallow a ring of the bell."""
STALE_SECONDS = 3
"""A permit older than this may have outlived its lease."""


class Owner:
    def __init__(
        self, store: Store, settings: Settings, adapter: Adapter, lease: Lease, peers: Sized = ()
    ) -> None:
        """`peers` are all the owners in this process."""
        self._peers = peers
        self.lease = lease
        self.bell = asyncio.Event()
        self.leaving = False
        self._store, self._settings, self._adapter = store, settings, adapter
        self._clock_offset = lease.since - time.monotonic()
        self._turns: dict[str, OwnedTurn] = {}
        self._listening = False
        self._news_at = lease.since
        self._unreported: tuple[str, Address, str] | None = None
        """The message of the last call, until the lease is seen to have outlasted that call."""

    @property
    def has_a_final(self) -> bool:
        return any(turn.transcript.final for turn in self._turns.values())

    def hand_over(self) -> None:
        """Releases the chat as soon as no call is in flight."""
        self.leaving = True
        self.bell.set()

    async def run(self) -> None:
        try:
            wait = await self._work()
            for turn in self._turns.values():
                if turn.ledger is not turn.saved:
                    await self._save(turn)
            await self._as_owner(lambda: self._store.chats.release(self.lease, wait))
        except Fenced:
            log.info("another worker has the chat now")
            if unreported := self._unreported:
                await patiently(lambda: self._store.chats.report_late_write(*unreported))

    def _now(self) -> float:
        """By the clock of Redis, which the whole fleet shares."""
        return time.monotonic() + self._clock_offset

    async def _work(self) -> float | None:
        """Returns when the chat is idle, or else the seconds until it is due again."""
        await self._read(listen=True, pending=True)
        while self._turns:
            if self.leaving:
                return 0
            wait = await self._step()
            if wait is None:
                if self.bell.is_set():
                    await self._read(listen=False)
                continue
            seconds = wait.until - self._now()
            if wait.parked and seconds > PARK_SECONDS:
                return seconds
            if wait.ignores_text or self._listening:
                seconds = min(seconds + 0.001, REREAD_SECONDS)
                if wait.preview:
                    seconds = on_the_beat(seconds, len(self._peers))
                await wait_for(self.bell, seconds)
            if self._now() > self._news_at + REREAD_SECONDS:
                await self._check_silent_turns()
            await self._read(listen=not wait.ignores_text)
        return None

    async def _read(self, listen: bool, pending: bool = False) -> None:
        self.bell.clear()

        async def read() -> list[Event]:
            nonlocal pending
            try:
                return await self._store.chats.read(self.lease, pending=pending, listen=listen)
            except Unavailable:
                pending = True
                raise

        by_turn = defaultdict(list)
        for event in await self._as_owner(read):
            by_turn[event.turn].append(event)
        self._listening = listen
        for turn_id, events in by_turn.items():
            self._news_at = self._now()
            if turn := self._turns.get(turn_id) or await self._load(turn_id, events):
                turn.hear(events)

    async def _load(self, turn_id: str, events: list[Event]) -> OwnedTurn | None:
        stored = await patiently(lambda: self._store.turns.get(turn_id))
        if stored is None or stored.settled or stored.chat != self.lease.chat:
            await self._discard(turn_id, [event.id for event in events])
            return None
        turn = OwnedTurn(
            stored, self._adapter.capabilities(Address.parse(stored.chat)), self._settings
        )
        signals.loaded(turn)
        ordered = sorted([*self._turns.values(), turn], key=lambda turn: turn.order)
        self._turns = {turn.id: turn for turn in ordered}
        return turn

    async def _check_silent_turns(self) -> None:
        """The hash is the truth, and the stream may have kept a turn's end from us."""
        self._news_at = self._now()
        for turn in [turn for turn in self._turns.values() if not turn.transcript.final]:
            state = await patiently(partial(self._store.turns.state, turn.id))
            if state is None:
                await self._discard(turn.id, list(turn.entries))
            elif state == "finished":
                await self._read(listen=False, pending=True)

    async def _discard(self, turn_id: str, entries: list[str]) -> None:
        await self._as_owner(lambda: self._store.chats.discard(self.lease, turn_id, entries))
        self._turns.pop(turn_id, None)

    async def _step(self) -> Wait | None:
        """Takes the next step of the first turn that does not let the next one pass."""
        soonest = math.inf
        for turn in self._turns.values():
            try:
                if turn.has_much_to_render:  # fill the memo where it holds up no other chat
                    await asyncio.to_thread(turn.next_step, self._now())
                step = turn.next_step(self._now())
                if isinstance(step, Ack):
                    await self._ack(turn, step)
                    return None
                wait = await self._act(turn, step) if isinstance(step, Act) else step
            except Fenced:
                raise
            except Exception as error:
                return await self._recover(turn, error)
            if wait is None or wait.parked:
                return wait
            if not wait.lets_next_pass:
                return wait if wait.until <= soonest else replace(wait, until=soonest)
            soonest = min(soonest, wait.until)
        return Wait(soonest, ignores_text=True)

    async def _act(self, turn: OwnedTurn, act: Act) -> Wait | None:
        intent, can, media = act.intent, turn.rules.can, act.media
        ledger = intend(turn.ledger, intent)
        budgets = self._adapter.budgets(turn.address, intent.call)
        denial = await self._as_owner(
            lambda: self._store.chats.permit_call(
                self.lease, turn.address, budgets, act.priority, turn.id, codec.dump(ledger)
            )
        )
        if denial and intent.call == "typing":
            turn.ledger = record(ledger, Throttled(denial.seconds), can, self._now())
            return None
        if denial:
            # A preview keeps its worker, since the final would jump the line.
            parked = denial.parked or (act.priority is Priority.FINAL and denial.seconds > 10)
            return Wait(self._now() + denial.seconds, ignores_text=True, parked=parked)
        turn.saved = ledger
        if self._now() - intent.at > STALE_SECONDS:
            return None

        file = await patiently(lambda: self._store.turns.file(turn.id, media)) if media else None
        showed_text, turn.ledger = turn.shows_text, ledger
        outcome = await perform(self._adapter, turn, act, file)
        turn.ledger = record(ledger, outcome, can, self._now())
        signals.called(turn, intent, outcome, turn.shows_text > showed_text, self._now())

        message_id = intent.message_id or (
            outcome.message_id if isinstance(outcome, Done) else None
        )
        if message_id and intent.call in ("send", "edit") and isinstance(outcome, Done | Unknown):
            self._unreported = turn.id, turn.address, message_id
        # An edit is safe to repeat, so its receipt can travel with the next permit or the ack.
        if intent.call != "typing" and not (intent.call == "edit" and isinstance(outcome, Done)):
            await self._save(turn, _park(turn, outcome))
        return None

    async def _ack(self, turn: OwnedTurn, ack: Ack) -> None:
        reported = await self._as_owner(
            lambda: self._store.chats.ack(
                self.lease,
                turn.id,
                list(turn.entries),
                receipts=codec.dump(turn.ledger),
                repaired=turn.ledger.repaired,
                dead=ack.dead,
            )
        )
        if reported:
            turn.ledger = written_late(
                turn.ledger, reported, turn.address, turn.rules.can, self._now()
            )
        else:
            del self._turns[turn.id]
            signals.settled(turn, ack.dead, self._now())

    async def _recover(self, turn: OwnedTurn, error: Exception) -> Wait:
        log.error("delivery raised", exc_info=error, extra={"turn": turn.id})
        reason, now = f"delivery raised {type(error).__name__}", self._now()
        turn.ledger = crashed(
            record(turn.ledger, Unknown(reason), turn.rules.can, now), reason, now
        )
        await self._save(turn)
        return Wait(now + 0.5, ignores_text=True)

    async def _save(self, turn: OwnedTurn, park: Park | None = None) -> None:
        ledger = turn.ledger
        await self._as_owner(
            lambda: self._store.chats.save(self.lease, turn.id, codec.dump(ledger), park)
        )
        turn.saved = ledger

    async def _as_owner(self, action: Callable[[], Awaitable[T]]) -> T:
        result = await patiently(action)
        self._unreported = None
        return result


def _park(turn: OwnedTurn, outcome: Outcome) -> Park | None:
    chat = turn.address
    if isinstance(outcome, Throttled):
        return Park(chat.account if outcome.whole_account else chat.room, outcome.seconds)
    if isinstance(outcome, BadCredentials):
        return Park(chat.account, login_pause(turn.ledger))
    return None

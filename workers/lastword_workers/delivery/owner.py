"""Runs the reconciler for one chat, for as long as this worker holds its lease.

While an answer streams, the owner reads just before each preview, and ordinary deltas do not wake
it. So a preview costs two round trips to Redis, however many deltas came.
"""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Sized
from dataclasses import replace
from functools import partial
from typing import TypeVar

from lastword_shared import clock, codec
from lastword_shared.errors import Fenced, Unavailable
from lastword_shared.model.address import Address
from lastword_shared.model.messages import File
from lastword_shared.model.receipts import COURTESIES, Receipts
from lastword_shared.model.turn import TurnRecord
from lastword_shared.platform.adapter import (
    CALL_SECONDS,
    Adapter,
    BadCredentials,
    Done,
    Outcome,
    Priority,
    Throttled,
    Unknown,
    Unsupported,
)
from lastword_shared.redis.outage import retry_redis
from lastword_shared.settings import Settings
from lastword_shared.settings.voice import PLAIN_VOICE, Voice
from lastword_shared.store import Store
from lastword_shared.store.delivery.chats import Denial, Lease, NewDecision, Park
from lastword_shared.tasks import beat_for, on_the_beat, wait_for
from . import telemetry
from .plan import Ack, Act, GiveUp, Wait
from .queue import TurnQueue
from .record import crashed, intend, login_pause, record, reported_late
from .turn import OwnedTurn

log = logging.getLogger(__name__)
T = TypeVar("T")

TYPING_SECONDS = 1
"""The first words wait behind the typing indicator, so it gets little time."""
FILE_SECONDS = 120


async def perform(adapter: Adapter, turn: OwnedTurn, act: Act, file: File | None) -> Outcome:
    """Makes one call to the platform, within its deadline."""
    usual = turn.rules.can.call_seconds or CALL_SECONDS
    seconds = TYPING_SECONDS if act.intent.call in COURTESIES else usual
    try:
        async with asyncio.timeout(FILE_SECONDS if act.media else seconds):
            return await _call(adapter, turn, act, file)
    except TimeoutError:
        return Unknown("the platform did not answer in time")


async def _call(adapter: Adapter, turn: OwnedTurn, act: Act, file: File | None) -> Outcome:
    chat, intent = turn.address, act.intent
    match intent.call:
        case "send" if act.media:
            if file is None:
                return Unsupported("the file has expired")
            if not intent.formatted:
                file = replace(file, mime="application/octet-stream")
            return await adapter.send_file(chat, file, turn.origin(intent))
        case "send":
            return await adapter.send(chat, act.body, turn.origin(intent))
        case "edit":
            return await adapter.edit(chat, intent.message_id or "", act.body)
        case "delete":
            return await adapter.delete(chat, intent.message_id or "")
        case "find":
            return await adapter.find(chat, turn.origin(intent))
        case "draft":
            return await adapter.draft(chat, act.body, turn.id)
        case "typing":
            return await adapter.typing(chat)
        case "stop_typing":  # It shows where the turn began, even if the answer has moved.
            return await adapter.stop_typing(Address.parse(turn.stored.chat))


PARK_SECONDS = 2
"""A wait longer than this, which no event could shorten, is spent in the schedule."""
HOLD_SECONDS = 10
"""A final that someone awaits keeps its worker through this long a wait for its budget."""
REREAD_SECONDS = 3
"""An outage can swallow a ring of the bell."""
STALE_SECONDS = 3
"""A permit older than this may have outlived its lease."""
PREVIEW_OFFSET_SECONDS = 0.1
"""Previews come this long after the beat, when an agent on the same host has just published."""
PREVIEWS_PER_SECOND = 160
CROWDED_INTERVAL_SECONDS = 0.15
"""A worker's chats share that many previews a second, until each is down to this pace."""
TYPING_DELAY_SECONDS = 0.25
"""A busy worker spends no call on the typing indicator if the first words come within this time."""
JOB_SECONDS = 120
NEARLY_FULL = 0.9
"""Past this share of `delivery.max_chats`, a worker keeps its room for people who wait."""


class Owner:
    def __init__(
        self,
        store: Store,
        settings: Settings,
        adapter: Adapter,
        lease: Lease,
        peers: Sized = (),
        voice: Voice = PLAIN_VOICE,
    ) -> None:
        """`peers` are all the owners in this process."""
        self._peers, self._voice = peers, voice
        self.lease = lease
        self.bell = asyncio.Event()
        self.leaving = False
        self._store, self._settings, self._adapter = store, settings, adapter
        self._clock_offset = lease.since - clock.monotonic()
        self.queue = TurnQueue(store, lease, self._own, self._as_owner, self._now)
        self._listening = False
        self._news_at = lease.since
        self._may_type_at = lease.since + TYPING_DELAY_SECONDS if beat_for(len(peers)) else 0
        self._unreported: tuple[str, Address, str] | None = None
        """The message of the last call, until the lease is seen to have outlasted that call."""

    def hand_over(self) -> None:
        """Releases the chat as soon as no call is in flight."""
        self.leaving = True
        self.bell.set()

    async def run(self) -> None:
        try:
            wait = await self._deliver()
            for turn in self.queue.loaded:
                if turn.receipts is not turn.saved:
                    await self._save(turn)
            await self._as_owner(lambda: self._store.chats.release(self.lease, wait))
        except Fenced:
            log.info("another worker has the chat now")
            if unreported := self._unreported:
                await retry_redis(lambda: self._store.chats.report_late_write(*unreported))

    def _now(self) -> float:
        """By the clock of Redis, which the whole fleet shares."""
        return clock.monotonic() + self._clock_offset

    async def _deliver(self) -> float | None:
        """Takes steps until the chat is idle, and returns None. If it must wait long, it returns
        the seconds until the chat is due again.
        """
        await self._read(listen=True)
        while turn := await self.queue.first(passed=()):
            if self.leaving:
                return 0
            wait = await self._step_first_ready(turn)
            if wait is None:
                if self.bell.is_set():
                    await self._read(listen=not turn.shows_text)
                continue
            seconds = wait.until - self._now()
            if wait.parked and seconds > PARK_SECONDS:
                return seconds
            if self._should_make_room(turn):
                return min(max(seconds, PARK_SECONDS), REREAD_SECONDS)
            if wait.ignores_text or self._listening:
                seconds = min(seconds + 0.001, REREAD_SECONDS)
                if wait.preview:
                    seconds = on_the_beat(seconds, len(self._peers), PREVIEW_OFFSET_SECONDS)
                await wait_for(self.bell, seconds)
            if self._now() > self._news_at + REREAD_SECONDS:
                self._news_at = self._now()
                await self.queue.check_silent_turns()
            await self._read(listen=not wait.ignores_text)
        return None

    def _should_make_room(self, turn: OwnedTurn) -> bool:
        """Whether to release the chat, so that another gets its slot. Programs' streams, jobs and
        waits for a model can last, so on a full worker they take turns.
        """
        said = turn.transcript
        is_job = said.steps.running and self._now() - (said.started_at or math.inf) > JOB_SECONDS
        if turn.is_awaited and not (said.waiting or is_job):
            return False
        return len(self._peers) > max(1, self._settings.delivery.max_chats * NEARLY_FULL)

    async def _read(self, listen: bool) -> None:
        self.bell.clear()
        if await self.queue.read(listen):
            self._news_at = self._now()
        self._listening = listen

    def _own(self, stored: TurnRecord) -> OwnedTurn:
        can = self._adapter.capabilities(Address.parse(stored.chat))
        turn = OwnedTurn(stored, can, self._settings, self._voice)
        telemetry.loaded(turn)
        return turn

    async def _step_first_ready(self, turn: OwnedTurn | None) -> Wait | None:
        """Takes the next step of this turn or, if it lets the next one pass, of a later one."""
        soonest, passed = math.inf, set()
        while turn:
            wait = await self._step(turn)
            if wait is None:
                return None
            soonest = min(soonest, wait.until, turn.next_deadline(self._now()))
            if not wait.lets_next_pass:
                return wait if wait.until == soonest else replace(wait, until=soonest)
            passed.add(turn.id)
            turn = await self.queue.first(passed)
        return Wait(soonest, ignores_text=True)

    async def _step(self, turn: OwnedTurn) -> Wait | None:
        """Takes the turn's next step. Returns what to wait for, or None to go on at once."""
        try:
            self._set_pace(turn)
            step = await turn.next_step(self._now)
            if isinstance(step, Ack | GiveUp):
                await self._settle(turn, step.reason if isinstance(step, GiveUp) else None)
                return None
            return await self._make_call(turn, step) if isinstance(step, Act) else step
        except Fenced:
            raise
        except NewDecision:
            if stored := await retry_redis(lambda: self._store.turns.get(turn.id)):
                turn.take_final(stored)
            return None
        except Exception as error:
            return await self._recover(turn, error)

    def _set_pace(self, turn: OwnedTurn) -> None:
        """Slows a fast platform's previews as the worker fills, unless the settings fix a pace."""
        if self._settings.streaming.edit_interval is None:
            share = min(len(self._peers) / PREVIEWS_PER_SECOND, CROWDED_INTERVAL_SECONDS)
            if (interval := max(turn.rules.can.edit_interval, share)) != turn.rules.edit_interval:
                turn.rules = replace(turn.rules, edit_interval=interval)

    async def _make_call(self, turn: OwnedTurn, act: Act) -> Wait | None:
        # A file is fetched before the call is permitted, since a slow fetch would outlast a permit.
        if act.media and act.media not in turn.fetched:
            try:
                turn.fetched = {act.media: await self._store.files.load(turn.id, act.media)}
            except Unavailable:  # The plan decides again, so this ends at the turn's deadline.
                return Wait(self._now() + 0.25, ignores_text=True)
            return None
        intent, can = act.intent, turn.rules.can
        if intent.call == "typing" and intent.at < self._may_type_at:
            return Wait(self._may_type_at)
        receipts = intend(turn.receipts, intent)
        denial = await self._ask_permit(turn, act, receipts)
        if denial and intent.call in COURTESIES:
            turn.receipts = record(receipts, Throttled(denial.seconds), can, self._now())
            return None
        if denial:
            # A preview keeps its worker, since the final would jump the line.
            is_long = denial.seconds > (HOLD_SECONDS if turn.is_awaited else PARK_SECONDS)
            parked = denial.parked or (act.priority is Priority.FINAL and is_long)
            return Wait(self._now() + denial.seconds, ignores_text=True, parked=parked)
        turn.saved = receipts
        if self._now() - intent.at > STALE_SECONDS:
            return None

        showed_text, turn.receipts = turn.shows_text, receipts
        file = turn.fetched[act.media] if act.media else None
        outcome = await perform(self._adapter, turn, act, file)
        turn.receipts = record(receipts, outcome, can, self._now())
        telemetry.called(turn, intent, outcome, turn.shows_text > showed_text, self._now())

        message_id = intent.message_id or getattr(outcome, "message_id", None)
        if message_id and intent.call in ("send", "edit") and isinstance(outcome, Done | Unknown):
            self._unreported = turn.id, turn.address, message_id
        # An edit is safe to repeat, so its receipt can travel with the next permit or the ack.
        has_edited = intent.call == "edit" and isinstance(outcome, Done)
        if intent.call not in COURTESIES and not has_edited:
            await self._save(turn, _park(turn, outcome))
        return None

    async def _ask_permit(self, turn: OwnedTurn, act: Act, receipts: Receipts) -> Denial | None:
        """Charges the call to its budgets, and stores its intent in the same step."""
        chat, call = turn.address, act.intent.call
        permit = partial(self._store.chats.permit_call, self.lease, chat, kind=call)
        budgets, stored = self._adapter.budgets(chat, call), codec.dump(receipts)
        return await self._as_owner(
            lambda: permit(budgets, act.priority, turn.id, stored, turn.is_awaited)
        )

    async def _settle(self, turn: OwnedTurn, dead: str | None) -> None:
        acknowledge = partial(
            self._store.chats.ack,
            receipts=codec.dump(turn.receipts),
            repaired=turn.receipts.repaired,
            undecided=turn.undecided,
            dead=dead,
        )
        if late := await self._as_owner(lambda: acknowledge(self.lease, turn.id, [*turn.entries])):
            can = turn.rules.can
            turn.receipts = reported_late(turn.receipts, late, turn.address, can, self._now())
        else:
            self.queue.remove(turn)
            telemetry.settled(turn, dead, self._now())

    async def _recover(self, turn: OwnedTurn, error: Exception) -> Wait:
        log.error("delivery raised", exc_info=error, extra={"turn": turn.id})
        reason, now = f"delivery raised {type(error).__name__}", self._now()
        receipts = record(turn.receipts, Unknown(reason), turn.rules.can, now)
        turn.receipts = crashed(receipts, reason, now)
        await self._save(turn)
        return Wait(now + 0.5, ignores_text=True)

    async def _save(self, turn: OwnedTurn, park: Park | None = None) -> None:
        receipts = turn.receipts
        save = partial(self._store.chats.save, self.lease, turn.id, codec.dump(receipts), park)
        await self._as_owner(save)
        turn.saved, self._listening = receipts, False

    async def _as_owner(self, action: Callable[[], Awaitable[T]]) -> T:
        result = await retry_redis(action)
        self._unreported = None
        return result


def _park(turn: OwnedTurn, outcome: Outcome) -> Park | None:
    chat = turn.address
    if isinstance(outcome, Throttled):
        return Park(chat.account if outcome.whole_account else chat.room, outcome.seconds)
    if isinstance(outcome, BadCredentials):
        return Park(chat.account, login_pause(turn.receipts))
    return None

"""Reads a hook's entries and posts them: many chats at once, and one event at a time in a chat."""

import asyncio
import logging
from contextlib import suppress
from functools import partial

from lastword_shared import clock
from lastword_shared.errors import Fenced, Unavailable
from lastword_shared.model.events import entry_order
from lastword_shared.model.journal import Entry
from lastword_shared.redis.outage import retry_redis
from lastword_shared.settings import secrets_of
from lastword_shared.settings.hooks import HookSettings
from lastword_shared.settings.masking import Scrubber, plain_values
from lastword_shared.store import Store
from lastword_shared.store.journal.reader import SinkReader
from lastword_shared.tasks import first_of, wait_for
from .endpoint import Endpoint, Failure, pause_after
from .lanes import Lane, Lanes
from .payloads import Payloads

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
"""What happens within so long is read, loaded and acked together, which spares the CPU."""
PAGE = 200
IN_FLIGHT, LEAST_IN_FLIGHT = 32, 4
CAPACITY, LEAST_CAPACITY = 10_000, 2000
"""The shards share the requests in flight and the entries in memory, and each has a least part."""


class HookSink:
    def __init__(self, hook: HookSettings, store: Store) -> None:
        self.name, self.hook, self.store = hook.sink_name, hook, store
        self.endpoint = Endpoint(hook)
        scrub = Scrubber(secrets_of(store.settings))
        self.payloads = Payloads(partial(scrub, but=plain_values(store.settings)))

    async def run(self, reader: SinkReader) -> None:
        await _ShardSender(self, reader).run()

    async def close(self) -> None:
        await self.endpoint.close()


class _ShardSender:
    def __init__(self, sink: HookSink, reader: SinkReader) -> None:
        self._hook, self._store, self._reader = sink.hook, sink.store, reader
        self._endpoint, self._payloads = sink.endpoint, sink.payloads
        shards = len(sink.store.shards)
        self._lanes = Lanes(max(CAPACITY // shards, LEAST_CAPACITY), reader.set_aside)
        self._free_slots = max(IN_FLIGHT // shards, LEAST_IN_FLIGHT)
        self._free_retry_slots = self._free_slots // 2
        """Retries get only half of the slots, since events that hang would otherwise take all."""
        self._done: list[Entry] = []
        """These are yet to be acked."""
        self._reported: str | None = None
        self._may_read, self._may_send = asyncio.Event(), asyncio.Event()

    async def run(self) -> None:
        try:
            await first_of(self._keep_reading(), self._keep_sending())
        finally:  # Or an orderly stop would have the next worker repeat the latest events.
            with suppress(Unavailable, Fenced, TimeoutError):
                async with asyncio.timeout(1):
                    await self._ack()

    # ---- Redis ----

    async def _keep_reading(self) -> None:
        while True:
            self._may_read.clear()
            has_more = await retry_redis(self._read)
            self._may_send.set()  # This is also the tick by which a pause ends.
            if not has_more:  # Shards wake together, and so share their round trips.
                await wait_for(self._may_read, POLL_SECONDS - clock.monotonic() % POLL_SECONDS)

    async def _read(self) -> bool:
        """Takes one step, and tells whether more is waiting."""
        await self._ack()
        await self._report()
        if start := self._lanes.first_missed():
            page = await self._reader.reread("{}-{}".format(*start), PAGE)
            end = entry_order(page[-1].position) if page else None
            self._lanes.refill(start, end, list(filter(self._is_wanted, page)))
        entries = await self._reader.read(PAGE) if self._lanes.room >= PAGE else []
        for entry in entries:
            (self._lanes.add if self._is_wanted(entry) else self._done.append)(entry)
        return len(entries) == PAGE or start is not None

    def _is_wanted(self, entry: Entry) -> bool:
        return self._hook.takes(entry.type, entry.account) and "copy" not in entry.facts

    async def _ack(self) -> None:
        if count := len(self._done):
            await self._reader.ack(self._done[:count])
            del self._done[:count]

    async def _report(self) -> None:
        lane = self._lanes.longest_failing
        error = f"{lane.error}, for the event {lane.head.id}" if lane else ""
        if error != self._reported:
            await self._reader.report(error)
            self._reported = error

    # ---- The endpoint ----

    async def _keep_sending(self) -> None:
        async with asyncio.TaskGroup() as requests:
            while True:
                await self._may_send.wait()
                self._may_send.clear()
                if lanes := self._take_lanes():
                    payloads = await retry_redis(partial(self._load, [each.head for each in lanes]))
                    for lane, payload in zip(lanes, payloads, strict=True):
                        requests.create_task(self._send(lane, payload))

    def _take_lanes(self) -> list[Lane]:
        lanes, endpoint, now = self._lanes, self._endpoint, clock.monotonic()
        taken: list[Lane] = []
        while self._free_slots and now >= endpoint.throttled_until:
            if self._free_retry_slots and lanes.has_retry(now) and endpoint.retries.admit(now):
                taken.append(lanes.take_retry())
                self._free_retry_slots -= 1
            elif lanes.has_untried and endpoint.untried.admit(now):
                # If a run of refused events opened the breaker, the newest is least like them.
                taken.append(lanes.take_untried(newest=endpoint.untried.is_open))
            else:
                break
            self._free_slots -= 1
        return taken

    async def _load(self, entries: list[Entry]) -> list[bytes]:
        """Words are read anew for each try, so that none is sent after it was erased."""
        reasons = {e.id: await self._reason_of(e) for e in entries if e.type == "chat.paused"}
        turns = await self._reader.load(entries)
        return [self._payloads.of(e, turns.get(e.turn), reasons.get(e.id, "")) for e in entries]

    async def _reason_of(self, paused: Entry) -> str:
        pause = await self._store.pauses.get(paused.chat)
        # A script's clock and its entry's can differ by a moment. A later pause is another.
        return pause.reason if pause and pause.since < paused.at + 0.02 else ""

    async def _send(self, lane: Lane, payload: bytes) -> None:
        is_retry = bool(lane.error)
        failure = await self._endpoint.post(lane.head.id, payload, is_retry)
        self._free_slots += 1
        self._free_retry_slots += is_retry
        self._may_send.set()
        if failure and not self._gives_up(lane.head):
            return self._postpone(lane, failure)
        self._done.append(self._lanes.advance(lane))
        if (lane.gap and not lane.entries) or len(self._done) >= PAGE:
            self._may_read.set()

    def _gives_up(self, entry: Entry) -> bool:
        is_overdue = clock.now() - entry.at > self._store.settings.limits.journal_seconds
        if is_overdue:
            self._log(logging.ERROR, "gave up an event after limits.journal_seconds", entry)
        return is_overdue

    def _postpone(self, lane: Lane, failure: Failure) -> None:
        now = clock.monotonic()
        if not lane.error:
            lane.failing_since = now
            if not self._endpoint.untried.is_open:
                self._log(logging.WARNING, f"will try an event again: {failure.reason}", lane.head)
        pause = max(pause_after(now - lane.failing_since), failure.retry_after)
        self._lanes.postpone(lane, failure.reason, now + pause)

    def _log(self, level: int, message: str, entry: Entry) -> None:
        facts = {"chat": entry.chat, "turn": entry.turn, "event": entry.id}
        log.log(level, "the hook %s %s", self._hook.name, message, extra=facts)

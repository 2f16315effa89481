"""Carries a process's events to Redis, and keeps the leases of its turns.

Deltas are coalesced: each tick writes them for about 250 turns of a shard in one script. Each
writer keeps what is unconfirmed and sends it again, so an outage costs time and no text. That
buffer is bounded by the size limit of a turn.
"""

import asyncio
import logging
import secrets
from collections import deque
from collections.abc import Collection, Sequence

from lastword_shared import clock
from lastword_shared.errors import Unavailable
from lastword_shared.model.address import Address
from lastword_shared.model.events import Media, Segment
from lastword_shared.redis.link import RENEW_SECONDS
from lastword_shared.redis.outage import BRIEFLY, retry_redis
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.turns.attempts import BATCH_WEIGHT, Attempt, Batch, OpenOptions
from lastword_shared.tasks import cancel, on_the_beat, wait_for
from .writer import Writer

log = logging.getLogger(__name__)

TICK_SECONDS = 0.05
CATCH_UP_SECONDS = 0.5
OVERTIME_SECONDS = 5
"""How long past its deadline a turn's lease is renewed, so that its producer can close it."""


class Publisher:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.store = store
        self.limits = settings.limits
        self.threshold = settings.streaming.buffer_threshold
        self._writers: set[Writer] = set()
        self._lanes = [_Lane(store) for _ in store.shards]
        self._ticker: asyncio.Task[None] | None = None

    async def open(
        self, chat: Address, turn: str, options: OpenOptions | None = None
    ) -> Writer | None:
        """Starts or resumes a turn that a program writes; None if that turn is someone else's."""
        token = secrets.token_hex(8)
        attempt = await retry_redis(
            lambda: self.store.turns.open(chat, turn, token, options), BRIEFLY
        )
        if attempt is None:
            return None
        writer = self.writer(attempt)
        if attempt.number > 1:
            writer.start_over()
        return writer

    def writer(
        self, attempt: Attempt, segments: Sequence[Segment] = (), media: Sequence[Media] = ()
    ) -> Writer:
        """`segments` and `media` are those that earlier attempts completed."""
        writer = Writer(self, attempt, segments, media)
        self._writers.add(writer)
        self._lanes[attempt.shard].writers.add(writer)
        if self._ticker is None or self._ticker.done():
            self._ticker = asyncio.create_task(self._tick())
        return writer

    def has_news(self, writer: Writer, urgent: bool) -> None:
        self._lanes[writer.attempt.shard].has_news(writer, urgent)

    async def catch_up(self, writer: Writer) -> None:
        """Waits a moment for the writer's urgent events to reach Redis, if it has any."""
        await self._lanes[writer.attempt.shard].catch_up(writer)

    def forget(self, writer: Writer) -> None:
        self._writers.discard(writer)
        self._lanes[writer.attempt.shard].forget(writer)

    async def close(self) -> None:
        await cancel(*filter(None, [self._ticker]))
        await cancel(*(task for lane in self._lanes for task in lane.tasks))

    async def _tick(self) -> None:
        """The lanes tick together, so that those of one primary share a round trip."""
        while self._writers:
            await asyncio.sleep(on_the_beat(0, len(self._writers)) + TICK_SECONDS)
            now = clock.monotonic()
            for lane in self._lanes:
                lane.tick(now)


class _Lane:
    """Writes for the turns of one shard, so that a shard that is away holds up no other."""

    def __init__(self, store: Store) -> None:
        self.writers: set[Writer] = set()
        self._store = store
        self._waiting: set[Writer] = set()
        self._urgent: set[Writer] = set()
        self._next_flush = asyncio.Event()
        self._regular: asyncio.Task[object] | None = None
        self._courier: asyncio.Task[None] | None = None
        self._renewed_at: float | None = None

    @property
    def tasks(self) -> list[asyncio.Task[object]]:
        return [task for task in (self._regular, self._courier) if task]

    def has_news(self, writer: Writer, urgent: bool) -> None:
        self._waiting.add(writer)
        if urgent:
            self._urgent.add(writer)
            if self._courier is None or self._courier.done():
                self._courier = asyncio.create_task(self._hurry())

    async def catch_up(self, writer: Writer) -> None:
        if writer in self._urgent:
            await wait_for(self._next_flush, CATCH_UP_SECONDS)

    def forget(self, writer: Writer) -> None:
        for group in (self.writers, self._waiting, self._urgent):
            group.discard(writer)
        if not self.writers:
            self._renewed_at = None

    def tick(self, now: float) -> None:
        """Starts the next regular write, unless the last one is still under way."""
        if not self.writers or (self._regular and not self._regular.done()):
            return
        self._renewed_at = self._renewed_at or now
        if now - self._renewed_at >= RENEW_SECONDS:
            self._regular = asyncio.create_task(self._renew(now))
        elif self._waiting:
            self._regular = asyncio.create_task(self._flush(self._waiting))

    async def _hurry(self) -> None:
        while self._urgent:
            await self._flush(self._urgent)

    async def _renew(self, now: float) -> None:
        for overdue in [w for w in self.writers if now > w.deadline + OVERTIME_SECONDS]:
            overdue.leave()
            overdue.interrupted.set()
        if await self._flush(self.writers, renew=True):
            self._renewed_at = now

    async def _flush(self, chosen: Collection[Writer], renew: bool = False) -> bool:
        """Writes a batch for each writer, a script at a time. Returns False if one failed."""
        writers = deque(chosen)
        self._waiting.difference_update(writers)
        self._urgent.difference_update(writers)
        flushed, self._next_flush = self._next_flush, asyncio.Event()
        try:
            return await self._write(writers, renew)
        finally:
            flushed.set()

    async def _write(self, writers: deque[Writer], renew: bool) -> bool:
        while batches := self._fill_script(writers, renew):
            try:
                verdicts = await self._store.turns.publish(list(batches.values()))
            except Exception as error:
                if not isinstance(error, Unavailable):
                    log.exception("could not publish")
                self._waiting.update(self.writers.intersection([*batches, *writers]))
                await asyncio.sleep(0.2)
                return False
            for (writer, batch), verdict in zip(batches.items(), verdicts, strict=True):
                if writer in self.writers:
                    writer.apply_verdict(batch, verdict)
        return True

    def _fill_script(self, writers: deque[Writer], renew: bool) -> dict[Writer, Batch]:
        """Takes as many of the writers as one script has room for."""
        batches, room = {}, BATCH_WEIGHT
        while writers and room > 0:
            if (writer := writers.popleft()) in self.writers:
                batch = writer.batch(renew=renew)
                batches[writer], room = batch, room - batch.weight
        return batches

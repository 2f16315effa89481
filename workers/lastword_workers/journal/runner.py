"""Runs the journal's sinks under their leases, trims the journal, and logs what is audited."""

import asyncio
import logging
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime
from typing import Protocol

from lastword_shared import clock
from lastword_shared.errors import Fenced, Unavailable
from lastword_shared.redis.link import RENEW_SECONDS, Link
from lastword_shared.redis.scripts import LEASE_SECONDS
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.journal.journal import trim_journal
from lastword_shared.store.journal.reader import SinkReader
from lastword_shared.tasks import first_of
from lastword_shared.telemetry import metrics

log = logging.getLogger(__name__)
audit_log = logging.getLogger("lastword.audit")

LOG_SECONDS = 0.5
TRIM_SECONDS = 2
MEASURE_SECONDS = 5
RETIRE_SECONDS = 600
"""A sink that no role has had in its settings for so long is dropped, with what it has not read."""


class Sink(Protocol):
    @property
    def name(self) -> str: ...

    async def run(self, reader: SinkReader) -> None:
        """Handles one shard's entries until it is cancelled. Each shard has a call of its own."""

    async def close(self) -> None: ...


def open_sinks(store: Store, settings: Settings) -> list[Sink]:
    """Each kind is imported only if it is used."""
    sinks: list[Sink] = []
    if settings.archive.url:
        from .archive import ArchiveSink

        sinks.append(ArchiveSink(settings))
    if settings.hooks:
        from .hooks import HookSink

        sinks += [HookSink(hook, store) for hook in settings.hooks]
    return sinks


class JournalRunner:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._sinks = open_sinks(store, settings) if settings.sink_names else []

    async def run(self) -> None:
        """Works until it is cancelled."""
        shards = self._store.shards
        async with AsyncExitStack() as stack:
            for sink in self._sinks:
                stack.push_async_callback(sink.close)
            await first_of(
                self._keep_measuring(),
                *(self._keep_logging(link) for link in shards),
                *(self._keep_trimming(link) for link in shards),
                *(self._keep_serving(sink, link) for sink in self._sinks for link in shards),
            )

    async def write_log(self, link: Link) -> None:
        """Writes a line for each decision and each operator's action since the last time."""
        while lines := await self._store.journal.take_lines(link):
            for line in lines:
                at = datetime.fromtimestamp(int(line.pop("at")) / 1000, UTC)
                facts = {name: value for name, value in sorted(line.items()) if value}
                message = "decision" if facts.pop("type") == "prompt.decided" else "action"
                audit_log.info(message, extra=facts | {"at": at.isoformat(timespec="milliseconds")})

    async def _keep_logging(self, link: Link) -> None:
        beat = min(LOG_SECONDS * len(self._store.shards), 10)
        while True:
            with suppress(Unavailable):
                await self.write_log(link)
            await asyncio.sleep(beat)

    async def _keep_measuring(self) -> None:
        """Shows every sink that Redis knows, so also one that no watchdog has in its settings."""
        while True:
            await asyncio.sleep(MEASURE_SECONDS)
            sinks = []
            with suppress(Unavailable):
                sinks = await self._store.journal.list_sinks()
            metrics.SINK_BEHIND.clear()
            for sink in sinks:
                metrics.SINK_BEHIND.labels(sink.name).set(sink.behind_seconds)

    async def _keep_trimming(self, link: Link) -> None:
        # Roles that were down, or could not reach Redis, need time to name their sinks again.
        reached_since, overrun = clock.monotonic(), set[str]()
        while True:
            await asyncio.sleep(TRIM_SECONDS if self._sinks else RETIRE_SECONDS / 10)
            may_retire = clock.monotonic() - reached_since > RETIRE_SECONDS
            try:
                trimmed = await trim_journal(link, RETIRE_SECONDS if may_retire else None)
            except Unavailable:
                reached_since = clock.monotonic()
                continue
            for name in trimmed.retired:
                log.warning("dropped the sink %s, which no role has in its settings", name)
            for name in trimmed.overrun - overrun:
                log.error("%s is past limits.journal_seconds, and loses entries", name)
            overrun = trimmed.overrun

    async def _keep_serving(self, sink: Sink, link: Link) -> None:
        while True:
            reader = SinkReader(link, sink.name, self._settings.limits.journal_seconds)
            try:
                if await reader.acquire():
                    await self._serve(sink, reader)
            except (Unavailable, Fenced):
                pass
            except Exception:
                log.exception("the sink %s failed, and starts again", sink.name)
            await asyncio.sleep(RENEW_SECONDS)

    async def _serve(self, sink: Sink, reader: SinkReader) -> None:
        try:
            await first_of(sink.run(reader), _hold_lease(reader))
        finally:
            with suppress(Unavailable, TimeoutError):
                async with asyncio.timeout(RENEW_SECONDS):
                    await reader.resign()


async def _hold_lease(reader: SinkReader) -> None:
    """Returns once the lease is lost, or may be, so that no two workers send at once."""
    with suppress(TimeoutError):
        async with asyncio.timeout(LEASE_SECONDS - RENEW_SECONDS) as lease:
            while True:
                await asyncio.sleep(RENEW_SECONDS)
                asked_at = asyncio.get_running_loop().time()
                with suppress(Unavailable):
                    if not await reader.renew():
                        return
                    lease.reschedule(asked_at + LEASE_SECONDS)

"""The sink that writes the journal to the archive. An entry is acked once its row is committed."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from lastword_shared.archive.database import ArchiveAway, Database, Unstorable
from lastword_shared.archive.erasing import ERASURES, erase, expire
from lastword_shared.archive.rows import AUDITED, ENDINGS, RowMaker
from lastword_shared.archive.writing import without_content, write
from lastword_shared.errors import Unavailable
from lastword_shared.model.journal import ARCHIVE, Entry
from lastword_shared.model.turn import TurnRecord
from lastword_shared.redis.outage import retry_redis
from lastword_shared.settings import Settings, secrets_of
from lastword_shared.settings.masking import Scrubber, plain_values
from lastword_shared.store.journal.reader import SinkReader
from lastword_shared.tasks import Backoff, first_of

log = logging.getLogger(__name__)

BATCH_SECONDS = 1
BATCH_ENTRIES = 400
EXPIRY_SECONDS = 20
LONGEST_PAUSE = 5


class ArchiveSink:
    name = ARCHIVE

    def __init__(self, settings: Settings) -> None:
        self._database = Database(settings.archive)
        self._journal_seconds = settings.limits.journal_seconds
        self._mask = partial(Scrubber(secrets_of(settings)), but=plain_values(settings))
        self._rows = RowMaker(self._mask)

    async def close(self) -> None:
        await self._database.close()

    async def run(self, reader: SinkReader) -> None:
        erased: asyncio.Queue[Entry] = asyncio.Queue()
        chores = [self._keep_writing(reader, erased), self._keep_purging(reader, erased)]
        if not reader.link.shard:
            chores.append(self._keep_expiring(reader))
        await first_of(*chores)

    async def _keep_writing(self, reader: SinkReader, erased: asyncio.Queue[Entry]) -> None:
        await retry_redis(partial(reader.report, ""))  # An earlier owner may have left an error.
        while True:
            entries = await retry_redis(partial(reader.read, BATCH_ENTRIES))
            if entries:
                await self._persist(reader, partial(self._store, reader, entries))
                others = [each for each in entries if each.type not in ERASURES]
                await retry_redis(partial(reader.ack, others))
            for entry in entries:
                if entry.type in ERASURES:
                    erased.put_nowait(entry)
            await asyncio.sleep(0 if len(entries) >= BATCH_ENTRIES else BATCH_SECONDS)

    async def _keep_purging(self, reader: SinkReader, erased: asyncio.Queue[Entry]) -> None:
        """Acks an erasure once its bytes are gone, which `forget` waits for and no row does."""
        while True:
            entries = [await erased.get(), *(erased.get_nowait() for _ in range(erased.qsize()))]
            await self._persist(reader, self._database.purge, longest_pause=60)
            await retry_redis(partial(reader.ack, entries))

    async def _keep_expiring(self, reader: SinkReader) -> None:
        """Its first round also makes the tables, or reports why it cannot."""

        async def expire_all() -> None:
            while await expire(self._database, self._journal_seconds):
                log.debug("the archive has more rows to expire")

        while True:
            await self._persist(reader, expire_all)
            await asyncio.sleep(EXPIRY_SECONDS)

    async def _persist(
        self,
        reader: SinkReader,
        work: Callable[[], Awaitable[None]],
        longest_pause: float = LONGEST_PAUSE,
    ) -> None:
        """Repeats the work until the database takes it, and has `status` say why it does not."""
        backoff, trouble = Backoff("the archive", longest_pause), ""
        while True:
            try:
                await retry_redis(work)
                break
            except ArchiveAway as error:
                trouble = self._mask(str(error))
                with suppress(Unavailable):
                    await reader.report(trouble)
                await backoff.failed(trouble)
        if trouble:
            backoff.succeeded()
            await retry_redis(partial(reader.report, ""))

    async def _store(self, reader: SinkReader, entries: Sequence[Entry]) -> None:
        """Erasures go first, so that what they cover is never written."""
        for entry in entries:
            if entry.type in ERASURES:
                await erase(self._database, entry)
        kept = [entry for entry in entries if entry.type in (*ENDINGS, *AUDITED)]
        records = await reader.load(kept)
        try:
            await write(self._database, self._rows.batch_of(kept, records))
        except (Unstorable, ValueError):
            for entry in kept:
                await self._store_one(entry, records)

    async def _store_one(self, entry: Entry, records: Mapping[str, TurnRecord]) -> None:
        """Keeps what can be kept of one entry. A turn that cannot be parsed raises ValueError."""
        with suppress(Unstorable, ValueError):
            return await write(self._database, self._rows.batch_of([entry], records))
        log.error("an entry is archived without its words", extra={"turn": entry.turn})
        try:
            batch = self._rows.batch_of([entry], records)
        except ValueError:
            batch = self._rows.batch_of([entry], {})
        with suppress(Unstorable):
            await write(self._database, without_content(batch))

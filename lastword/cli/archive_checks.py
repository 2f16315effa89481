"""What the doctor says of the archive."""

from contextlib import aclosing, suppress

from lastword_producer.operations.table import duration
from lastword_shared.errors import Unavailable
from lastword_shared.model.journal import ARCHIVE
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from .redis_checks import Finding

LATE_SECONDS = 60


async def check_archive(settings: Settings) -> list[Finding]:
    if not settings.archive.url:
        return []
    settings.archive.require_extra()
    return [await _database(settings), *await _progress(settings)]


async def _database(settings: Settings) -> Finding:
    from lastword_shared.archive.database import ArchiveAway, Database

    if (file := settings.archive.file) and not file.exists():  # It would be this user's alone.
        return Finding("warning", f"there is no {file} yet: the watchdog makes it when it starts")
    try:
        async with aclosing(Database(settings.archive)) as database, database.writing():
            return Finding("ok", "its database can be written, and has the current schema")
    except ArchiveAway as error:
        return Finding("problem", f"{error}; check LASTWORD_ARCHIVE__URL")


async def _progress(settings: Settings) -> list[Finding]:
    sinks = []
    if settings.redis_url:
        with suppress(Unavailable):  # The check of Redis says so.
            async with aclosing(Store(settings)) as store:
                sinks = await store.journal.list_sinks()
    if not (sink := next((each for each in sinks if each.name == ARCHIVE), None)):
        return []
    if not sink.is_served:
        return [Finding("warning", "no watchdog writes it: start one, with LASTWORD_ARCHIVE__URL")]
    if sink.error or sink.behind_seconds > LATE_SECONDS:
        why = sink.error or "see the load on its database and on the watchdog"
        detail = f"it is {duration(sink.behind_seconds)} behind: {why}"
        return [Finding("problem" if sink.error else "warning", detail)]
    return [Finding("ok", "it is up to date")]

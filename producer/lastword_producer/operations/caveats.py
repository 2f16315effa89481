"""Completes an erasure on disk and in the archive, and says what is not gone yet."""

from lastword_shared.errors import Unavailable
from lastword_shared.model.journal import ARCHIVE
from lastword_shared.redis.persistence import rewrite_files
from lastword_shared.store import Store

BRIEF_SECONDS = 3
WORKING_SECONDS = 27
"""An archive that is at work gets so much longer, as a large SQLite file needs."""

NOT_YET = (
    "It is not yet erased from the archive, because {}. That follows by itself, "
    "and `lastword status` shows when the archive has caught up."
)
NOT_IN_USE = (
    "It is not erased from the archive, because no role runs with LASTWORD_ARCHIVE__URL: "
    "start them with it, and run this again."
)


async def complete_erasure(store: Store) -> str:
    """Returns the sentences for its summary, or nothing if all is gone."""
    on_disk = (await rewrite_files(store.shards)).caveat
    try:
        in_archive = await _wait_for_archive(store)
    except Unavailable:
        in_archive = NOT_YET.format("Redis is away")
    return f"{on_disk} {in_archive}".strip()


async def _wait_for_archive(store: Store) -> str:
    """Waits for the watchdog to erase in the archive, and says why if that is not done."""
    journal = store.journal
    is_done = await journal.wait_for(ARCHIVE, BRIEF_SECONDS)
    sink = next((each for each in await journal.list_sinks() if each.name == ARCHIVE), None)
    if sink is None:
        return NOT_IN_USE if ARCHIVE in store.settings.sink_names else ""
    if is_done:
        return ""
    if sink.error or not sink.is_served:
        return NOT_YET.format(
            "that cannot be written now" if sink.error else "no watchdog serves it"
        )
    is_done = await journal.wait_for(ARCHIVE, WORKING_SECONDS)
    return "" if is_done else NOT_YET.format("that is still at work")

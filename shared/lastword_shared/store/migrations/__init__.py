"""The number of the stored format, and how data of an older one is brought up to it.

Only this room knows an older format. Workers of two formats never work side by side, so a migration
waits until no worker has a heartbeat, and a worker beats only once the format is its own. Each step
can be interrupted and repeated, and the number is stored last, in every shard.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from lastword_shared.errors import SettingsError, Unavailable
from lastword_shared.redis.link import RENEW_SECONDS, Link
from lastword_shared.redis.scripts import ms
from lastword_shared.redis.shards import Shards
from lastword_shared.store import Store
from . import to_format_3

log = logging.getLogger(__name__)

FORMAT = 3
"""Formats 1 and 2 stored no number."""
_LEASE = "format.migration"
"""No account's name has a dot, so this is no account's lease."""


class NotMigrated(Unavailable):
    """The data is of an older format, and the message says what its migration waits for."""


class MigrationUnderWay(NotMigrated):
    """Another process is at it, which takes only a moment if there is nothing to convert."""


def check_number(stored: str | None) -> bool:
    """Tells whether a stored number is this release's. Raises for a newer one."""
    if stored and int(stored) > FORMAT:
        raise SettingsError(
            f"this Redis holds format {int(stored)}, and this lastword knows only up to {FORMAT}: "
            "upgrade lastword"
        )
    return stored == str(FORMAT)


async def is_current(shards: Shards) -> bool:
    """Any shard can tell, since none gets the number before all are migrated."""
    found = await shards.ask_reachable(lambda link: link.command("GET", link.key("format")))
    return any([check_number(stored) for stored in found.values()])  # noqa: C419


async def require_current(store: Store) -> None:
    """Raises unless a program or a command may use the data. Neither converts an older turn, since
    the fleet that stored it may only be resting."""
    if await is_current(store.shards):
        return
    await _require_no_older_worker(store)
    if await to_format_3.has_older_turns(store.shards):
        raise NotMigrated(
            "this Redis holds data of an older format: start this release's roles, "
            "or run `lastword migrate`"
        )
    if any(await store.shards.ask_all(to_format_3.has_data)):
        await _convert(store)


async def migrate(store: Store, on_older_turns: Callable[[], object] = lambda: None) -> int:
    """Brings the data up to date, and returns how many turns that took. Raises `NotMigrated` while
    it has to wait for older workers, or for another process that is at it."""
    if await is_current(store.shards):
        return 0
    await _require_no_older_worker(store)
    if await to_format_3.has_older_turns(store.shards):
        on_older_turns()
        await asyncio.sleep(2 * RENEW_SECONDS)  # Redis may just have come back, without heartbeats.
        await _require_no_older_worker(store)
    return await _convert(store)


async def _convert(store: Store) -> int:
    async def hold_lease() -> None:
        if not await store.sources.claim_leadership(_LEASE):
            raise MigrationUnderWay("another process is migrating the data")

    await hold_lease()
    try:
        turns = await to_format_3.convert(store, hold_lease)
        await _require_no_older_worker(store)  # One may have started meanwhile.
        await store.shards.ask_all(partial(_store_number, store))
    finally:
        with suppress(Unavailable):
            await store.sources.resign_leadership(_LEASE)
    if turns:
        log.info("migrated %d turns to format %d", turns, FORMAT)
    return turns


async def _store_number(store: Store, link: Link) -> None:
    """Stores it by a script, which a full Redis takes. A terminal's keys all have to expire."""
    retention = str(ms(store.settings.retention_seconds))
    lifetime = ("PX", retention) if store.settings.is_private else ()
    async with link.confirming():
        await link.script(
            "transact", commands=[("SET", link.key("format"), str(FORMAT), *lifetime)]
        )


async def _require_no_older_worker(store: Store) -> None:
    workers = await store.fleet.workers()
    if workers and not await is_current(store.shards):
        raise NotMigrated(
            f"workers of an older release still run ({', '.join(workers)}): "
            "the data is migrated once they have stopped"
        )

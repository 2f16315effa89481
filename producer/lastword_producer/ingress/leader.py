"""Work that only one replica at a time may do, such as polling an account."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from lastword_shared.errors import Unavailable
from lastword_shared.runtime.role import cancel
from lastword_shared.store import Store
from lastword_shared.store.link import LEASE_SECONDS, RENEW_SECONDS

log = logging.getLogger(__name__)


async def lead(store: Store, name: str, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Runs `work` while this replica holds the lease `name`, and stands by otherwise."""
    while True:
        if (until := await _claim(store, name)) is None:
            await asyncio.sleep(RENEW_SECONDS / 2)
            continue
        log.info("this replica now receives for %s", name)
        working = asyncio.create_task(work())
        holding = asyncio.create_task(_hold(store, name, until))
        try:
            await asyncio.wait([working, holding], return_when=asyncio.FIRST_COMPLETED)
        finally:
            await cancel(working, holding)
            with suppress(Unavailable):
                await store.intake.resign_leadership(name)
        if not working.cancelled():
            return working.result()
        holding.result()
        log.warning("this replica has lost its lease, and no longer receives for %s", name)


async def _hold(store: Store, name: str, until: float) -> None:
    """Renews the lease, and returns when it has ended.

    A replica that cannot reach Redis does not know whether the others can, so it must take it
    that one of them leads from then on.
    """
    with suppress(TimeoutError):
        async with asyncio.timeout_at(until) as lease:
            while True:
                await asyncio.sleep(RENEW_SECONDS)
                asked_at = asyncio.get_running_loop().time()
                with suppress(Unavailable):
                    if not await store.intake.claim_leadership(name):
                        return
                    lease.reschedule(asked_at + LEASE_SECONDS)


async def _claim(store: Store, name: str) -> float | None:
    """Returns when the lease ends by the event loop's clock, if this replica has got it."""
    clock = asyncio.get_running_loop().time
    until = clock() + LEASE_SECONDS
    with suppress(Unavailable):
        if await store.intake.claim_leadership(name) and clock() < until:
            return until
    return None

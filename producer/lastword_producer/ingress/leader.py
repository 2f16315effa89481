"""Work that only one replica at a time may do, such as polling an account."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from redis.exceptions import RedisError

from lastword_shared.errors import Unavailable
from lastword_shared.redis.link import RENEW_SECONDS
from lastword_shared.redis.scripts import LEASE_SECONDS
from lastword_shared.store import Store
from lastword_shared.tasks import cancel, in_background

log = logging.getLogger(__name__)


async def lead(store: Store, name: str, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Runs `work` while this replica holds the lease `name`, and stands by otherwise."""
    while True:
        if (until := await _claim(store, name)) is None:
            await asyncio.sleep(RENEW_SECONDS / 2)
            continue
        log.info("this replica now receives for %s", name)
        try:
            async with in_background(work(), _hold(store, name, until)) as (working, holding):
                await asyncio.wait([working, holding], return_when=asyncio.FIRST_COMPLETED)
        finally:
            with suppress(Unavailable):
                await store.sources.resign_leadership(name)
        if not working.cancelled():
            return working.result()
        holding.result()
        log.warning("this replica has lost its lease, and no longer receives for %s", name)


class SharedLease:
    """One lease for many pieces of work, which all run on the replica that holds it."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name = store, name
        self._is_held = asyncio.Event()
        self._working: set[asyncio.Task[None]] = set()
        self._keeping: asyncio.Task[None] | None = None
        self._users = 0

    async def lead(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """As the function `lead`. The lease is sought only while some work wants it."""
        self._users += 1
        self._keeping = self._keeping or asyncio.create_task(self._keep())
        try:
            while True:
                while not self._is_held.is_set():  # It may be lost again before this wakes.
                    await self._is_held.wait()
                self._working.add(working := asyncio.create_task(work()))
                try:
                    await asyncio.wait([working])
                finally:
                    await cancel(working)
                    self._working.discard(working)
                if not working.cancelled():
                    return working.result()
        finally:
            self._users -= 1
            if not self._users:
                keeping, self._keeping = self._keeping, None
                await cancel(keeping)

    async def _keep(self) -> None:
        while True:
            try:
                await lead(self._store, self._name, self._let_work)
            except RedisError as error:
                log.error("could not claim the lease %s: %s", self._name, error)
                await asyncio.sleep(RENEW_SECONDS)

    async def _let_work(self) -> None:
        self._is_held.set()
        try:
            await asyncio.Future()
        finally:
            self._is_held.clear()
            await cancel(*self._working)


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
                    if not await store.sources.claim_leadership(name):
                        return
                    lease.reschedule(asked_at + LEASE_SECONDS)


async def _claim(store: Store, name: str) -> float | None:
    """Returns when the lease ends by the event loop's clock, if this replica has got it."""
    clock = asyncio.get_running_loop().time
    until = clock() + LEASE_SECONDS
    with suppress(Unavailable):
        if await store.sources.claim_leadership(name) and clock() < until:
            return until
    return None

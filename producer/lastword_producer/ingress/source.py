"""The seam between ingress and a platform."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from aiohttp import web

from lastword_shared.errors import Unavailable
from lastword_shared.runtime.role import cancel
from lastword_shared.store import Store
from lastword_shared.store.link import LEASE_SECONDS, RENEW_SECONDS

log = logging.getLogger(__name__)


class Source(ABC):
    """One account's way in. A platform's module names its class `SOURCE`, and that is built as
    `SOURCE(name, account, store, settings)` inside the event loop, with no call made.

    It confirms an update to the platform only after `Reception` has stored it.
    """

    def routes(self) -> list[web.RouteDef]:
        """Webhooks, under `/webhooks/<account name>`."""
        return []

    @abstractmethod
    async def run(self) -> None:
        """Works until it is cancelled, through any outage, and then closes its connections."""


async def one_replica(
    store: Store, name: str, work: Callable[[], Coroutine[Any, Any, None]]
) -> None:
    """Runs `work` while this replica holds the lease `name`, and stands by otherwise."""
    task: asyncio.Task[None] | None = None
    try:
        while task is None or not task.done():
            asked_at = time.monotonic()
            # Nobody can take the lease during an outage, so the leader keeps its connection.
            with suppress(Unavailable):
                leads = await store.intake.claim_leadership(name)
                if leads and task is None and time.monotonic() - asked_at < LEASE_SECONDS:
                    log.info("this replica now receives for %s", name)
                    task = asyncio.create_task(work())
                elif not leads and task:
                    await cancel(task)
                    task = None
            await asyncio.sleep(RENEW_SECONDS if task else RENEW_SECONDS / 2)
        task.result()
    finally:
        if task:
            await cancel(task)
            with suppress(Unavailable):
                await store.intake.resign_leadership(name)

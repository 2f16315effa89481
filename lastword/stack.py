"""Builds roles by name, and runs them in this process."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from lastword_platforms.catalog import CATALOG
from lastword_shared.runtime.role import ALL_ROLES, Role
from lastword_shared.settings import Settings
from lastword_shared.store import Store

if TYPE_CHECKING:
    from lastword_shared.runtime.service import Service

# In the order in which they wind down: each may still have work for the next.
_ROLES = {
    "ingress": "lastword_producer.ingress.role:Ingress",
    "agent": "lastword_producer.agent.role:Agent",
    "delivery": "lastword_workers.delivery.role:Delivery",
    "watchdog": "lastword_workers.watchdog:Watchdog",
}
_MEET_PLATFORMS = ("ingress", "delivery")

ECHO_NOTICE = (
    "No model is configured, so the built-in echo provider answers. "
    "For a real one: export OPENAI_API_KEY=... (or ANTHROPIC_API_KEY)"
)


def build(store: Store, settings: Settings, names: Sequence[str]) -> "Service":
    from lastword_shared.runtime.service import (
        Service,  # too slow for the terminal's prompt to wait on
    )

    roles: list[Role] = [
        resolve_name(path)(store, settings, *([CATALOG] if name in _MEET_PLATFORMS else []))
        for name, path in _ROLES.items()
        if name in names
    ]
    return Service(store, settings, roles, CATALOG)


@asynccontextmanager
async def running(
    settings: Settings, names: Sequence[str] = ALL_ROLES, *, http: bool = True
) -> AsyncIterator["Service"]:
    """The roles run for the length of the block, and wind down as on SIGTERM when it ends.

    If one of them fails, the block is cancelled and raises that error.
    """
    store, stop = Store(settings), asyncio.Event()
    try:
        service = build(store, settings, names)
        async with asyncio.TaskGroup() as group:
            group.create_task(service.run(stop, http=http))
            await service.started()
            yield service
            stop.set()
    except BaseExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__
    finally:
        await store.close()

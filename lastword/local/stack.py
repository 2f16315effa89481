"""Builds roles by name and runs them in this process, with a web chat if there is no account."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from lastword.settings import CATALOG
from lastword_platforms.web import WebSettings
from lastword_shared.model import ALL_ROLES
from lastword_shared.model.address import Address
from lastword_shared.platform.hosted import PassRequest, issue_pass
from lastword_shared.redis.outage import retry_redis
from lastword_shared.runtime.role import Role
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
    from lastword_shared.runtime.service import Service

    settings.archive.require_extra()
    CATALOG.log_problems(settings.all_accounts().values())
    roles: list[Role] = [
        resolve_name(path)(store, settings, *([CATALOG] if name in _MEET_PLATFORMS else []))
        for name, path in _ROLES.items()
        if name in names
    ]
    return Service(store, settings, roles, CATALOG)


@asynccontextmanager
async def running(
    settings: Settings,
    names: Sequence[str] = ALL_ROLES,
    *,
    http: bool = True,
    stop: asyncio.Event | None = None,
) -> AsyncIterator["Service"]:
    """The roles run for the length of the block, and wind down as on SIGTERM when it ends.

    If one of them fails, the block is cancelled and raises that error. Setting `stop` also
    ends a wait for a migration.
    """
    store, stop = Store(settings), stop or asyncio.Event()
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


CHAT = Address("web", "local")


def with_local_chat(settings: Settings) -> Settings | None:
    """The settings with the local web chat added, or None if `local_account` allows none."""
    from lastword_producer.operations.passes import local_account

    account = local_account(settings, WebSettings)
    return settings.model_copy(update={CHAT.account: account}) if account else None


async def local_link(settings: Settings, port: int) -> str:
    account, wanted = settings.all_accounts()[CHAT.account], PassRequest()
    store, url = Store(settings), own_url(settings.http.host, port)
    try:
        issued = await retry_redis(lambda: issue_pass(store.passes, account, CHAT, wanted, url))
    finally:
        await store.close()
    return str(issued["url"])


def own_url(host: str, port: int) -> str:
    """Where a browser on this machine reaches ingress."""
    host = "localhost" if host in ("0.0.0.0", "::", "") else host
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

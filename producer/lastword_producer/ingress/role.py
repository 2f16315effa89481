"""The ingress role: one source for each account as accounts come and go, and the HTTP routes."""

import asyncio
import logging
import zlib
from contextlib import suppress

from aiohttp import web

from lastword_producer.http.api import Api
from lastword_producer.http.console import console_routes
from lastword_shared import clock
from lastword_shared.errors import Closed, Unavailable
from lastword_shared.platform.catalog import Catalog
from lastword_shared.platform.source import Source
from lastword_shared.runtime.registry import Registry
from lastword_shared.runtime.role import Role
from lastword_shared.settings import Settings
from lastword_shared.settings.accounts import Account
from lastword_shared.store import Store
from lastword_shared.tasks import Backoff, cancel, spawn, wait_for
from .inlet import AccountInlet
from .leader import SharedLease
from .pipeline import Pipeline
from .routes import site_route, webhook_routes
from .spooling import Spooler, keep_taking_over

log = logging.getLogger(__name__)

SHARED_LEASES = 8
"""The accounts that were added at run time share this many leases, so an idle one costs Redis
nothing. Every replica must have the same number."""
HEALTHY_SECONDS = 60


class Receivers:
    def __init__(self, registry: Registry) -> None:
        self.inlets: dict[str, AccountInlet] = {}
        self.started = asyncio.Event()
        """Set once every account that existed at the start has its inlet."""
        self._registry = registry
        self._running: dict[str, tuple[Account, asyncio.Task[None]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._leases = [SharedLease(registry.store, f"accounts.{n}") for n in range(SHARED_LEASES)]
        if registry.settings.secret_key:
            registry.catalog.import_slow_sources()
        # These are built now, so that a missing SDK stops the role before it counts as started.
        self._first_sources = {
            name: source(name, account)
            for name, account in registry.configured.items()
            if (source := registry.catalog.source_of(account))
        }
        for name in self._first_sources:
            self._open_inlet(name, registry.configured[name])

    async def run(self) -> None:
        """Works until it is cancelled."""
        store, accounts_may_go = self._registry.store, bool(self._registry.settings.secret_key)
        taking_over = asyncio.create_task(keep_taking_over(store, self._spoolers, accounts_may_go))
        try:
            while True:
                self._registry.changed.clear()
                is_complete = self._registry.is_complete
                await self._match_the_registry()
                if is_complete:
                    self.started.set()
                await self._registry.changed.wait()
        finally:
            taking_over.cancel()
            for _, task in self._running.values():
                task.cancel()
            await asyncio.gather(taking_over, *self._tasks, return_exceptions=True)

    def _spoolers(self) -> dict[str, Spooler]:
        return {name: inlet.pipeline.spooler for name, inlet in self.inlets.items()}

    async def _match_the_registry(self) -> None:
        accounts = dict(self._registry.accounts)
        for name in self._running.keys() - accounts.keys():
            self._running.pop(name)[1].cancel()
            self.inlets.pop(name, None)
        for name, account in accounts.items():
            before, earlier = self._running.get(name, (None, None))
            if account is not before:
                task = spawn(self._tasks, self._receive(name, account, earlier))
                self._running[name] = account, task
                if name not in self._registry.configured:
                    await asyncio.sleep(0)  # A thousand that start must not hold up a chat.

    async def _receive(
        self, name: str, account: Account, earlier: asyncio.Task[None] | None
    ) -> None:
        """A source that fails is built again, and the other accounts notice nothing."""
        if earlier:  # A platform may allow one listener only.
            await cancel(earlier)
        backoff = Backoff(f"{name}: receiving", longest=30)
        while True:
            began = clock.monotonic()
            try:
                if source := self._first_sources.pop(name, None):
                    await self.inlets[name].run(source)
                elif source := self._build_source(name, account):
                    await self._open_inlet(name, account).run(source)
                return
            except Closed:
                return
            except Exception as error:  # Its text may quote a message.
                if clock.monotonic() - began > HEALTHY_SECONDS:
                    backoff.succeeded()
                log.debug("%s: the source raised", name, exc_info=True)
                await backoff.failed(f"its source raised {type(error).__name__}, and starts again")

    def _build_source(self, name: str, account: Account) -> Source | None:
        kind = self._registry.catalog.source_of(account)
        return kind(name, account) if kind else None

    def _open_inlet(self, name: str, account: Account) -> AccountInlet:
        registry, lease = self._registry, None
        if name not in registry.configured:
            lease = self._leases[zlib.crc32(name.encode()) % SHARED_LEASES]
        users = getattr(account, "allowed_users", ())
        store, settings, terms = registry.store, registry.settings, account.terms
        pipeline = Pipeline(name, users, store, settings, account.may_write_to, terms, account)
        self.inlets[name] = AccountInlet(pipeline, registry, lease)
        return self.inlets[name]


FIRST_READ_SECONDS = 3


class Ingress(Role):
    name = "ingress"

    def __init__(self, store: Store, settings: Settings, catalog: Catalog) -> None:
        super().__init__()
        self._console = console_routes(settings)
        self._registry = Registry(store, settings, catalog)
        self._api = Api(store, settings, self.stopping, self._registry)
        self._receivers = Receivers(self._registry)

    def mount(self, app: web.Application) -> None:
        self._api.mount(app)
        app.add_routes(self._console)
        served = self._receivers.inlets, self._registry.settings.limits, self._receivers.started
        app.add_routes([*webhook_routes(*served), site_route(*served)])

    async def run(self) -> None:
        with suppress(Unavailable, TimeoutError):  # Once it is ready, the API knows every account.
            async with asyncio.timeout(FIRST_READ_SECONDS):
                await self._registry.refresh()
        tasks = [asyncio.create_task(w) for w in (self._receivers.run(), self._registry.follow())]
        self.started.set()
        try:
            while not await wait_for(self.stopping, 0.5):
                self.pulse()
                for task in tasks:
                    if task.done():
                        task.result()
            await cancel(*tasks)  # Another replica can poll while this one's uploads end.
            await self._api.drain()
        finally:
            await cancel(*tasks)
            await self._api.close()

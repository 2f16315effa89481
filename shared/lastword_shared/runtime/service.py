"""Runs roles in one process, with their probes and metrics."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from lastword_shared.errors import SettingsError, Unavailable
from lastword_shared.runtime.announcer import Announcer
from lastword_shared.runtime.role import Role, cancel
from lastword_shared.seam.platform import Catalog
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.link import RENEW_SECONDS, Link
from lastword_shared.store.outage import patiently
from lastword_shared.store.permissions import missing_rules
from lastword_shared.store.watch import durability_warnings

log = logging.getLogger(__name__)


class Service:
    def __init__(
        self, store: Store, settings: Settings, roles: Sequence[Role], catalog: Catalog
    ) -> None:
        self._store, self._settings, self._roles = store, settings, roles
        self._announcer = Announcer(store, settings, self._names, catalog)
        self._redis_problem = "Redis is unavailable"
        self.port: int | None = None

    async def run(self, stop: asyncio.Event, *, http: bool = True) -> None:
        """Works until `stop` is set or a role fails. The roles wind down in their order."""
        await self._announcer.identify_bots()
        await self._check_access()
        async with self._listening(http):
            tasks = [asyncio.create_task(role.run()) for role in self._roles]
            works = self._beat(), self._announcer.keep_announcing(), stop.wait()
            chores = [asyncio.create_task(work) for work in works]
            try:
                ended, _ = await asyncio.wait(tasks + chores, return_when=asyncio.FIRST_COMPLETED)
                for task in ended:
                    task.result()
                for role, task in zip(self._roles, tasks, strict=True):
                    if role is not self._roles[0]:
                        await role.catch_up()
                    role.stopping.set()
                    await task
            finally:
                await cancel(*tasks, *chores)
                with suppress(Unavailable):
                    await self._store.watch.heartbeat(self._names, leaving=True)

    async def started(self) -> None:
        for role in self._roles:
            await role.started.wait()

    @property
    def _names(self) -> list[str]:
        return [role.name for role in self._roles]

    async def _check_access(self) -> None:
        await self._store.shards.check_access()
        with suppress(Unavailable):
            if missing := await missing_rules(self._store.shards):
                raise SettingsError(
                    f"the Redis user lacks a permission ({' '.join(missing)}): "
                    "`lastword doctor` lists them"
                )
            await self._announcer.announce()

    async def _beat(self) -> None:
        for warning in durability_warnings(await patiently(self._store.watch.durability)):
            log.warning(warning)
        shards = self._store.shards
        while True:
            try:
                primaries = await self._store.watch.heartbeat(self._names)
                if not shards.layout.is_confirmed:
                    await shards.check_access()
                if shards.home in primaries:
                    await self._announcer.hold_bots()
                # One primary that works is enough to be ready, or it would hold up all chats.
                used = await shards.ask_reachable(_measure, primaries)
                self._redis_problem = "Redis is full" if min(used.values()) >= 1 else ""
            except Unavailable:
                self._redis_problem = "Redis is unavailable"
            await asyncio.sleep(RENEW_SECONDS)

    @asynccontextmanager
    async def _listening(self, enabled: bool) -> AsyncIterator[None]:
        if not enabled:
            yield
            return
        app = web.Application(client_max_size=self._settings.limits.request_bytes)
        app.router.add_get("/healthz", self._healthz)
        app.router.add_get("/readyz", self._readyz)
        app.router.add_get("/metrics", self._metrics)
        for role in self._roles:
            role.mount(app)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=5)
        await runner.setup()
        host, port = self._settings.http.host, self._settings.http.port
        try:
            try:
                await web.TCPSite(runner, host, port).start()
            except (OSError, ValueError) as error:
                reason = error.strerror if isinstance(error, OSError) else "it is no host name"
                raise SettingsError(
                    f"cannot listen on {ascii(host)[1:-1]}:{port} ({reason}): "
                    "set LASTWORD_HTTP__PORT or LASTWORD_HTTP__HOST"
                ) from None
            self.port = runner.addresses[0][1]
            log.info("%s listening on %s:%d", ", ".join(self._names), host, self.port)
            yield
        finally:
            await runner.cleanup()

    async def _healthz(self, request: web.Request) -> web.Response:
        """A restart cures a wedged loop and does nothing for an outage, so only the first fails."""
        return _verdict([f"{role.name} is wedged" for role in self._roles if role.wedged])

    async def _readyz(self, request: web.Request) -> web.Response:
        problems = [self._redis_problem] if self._redis_problem else []
        problems += [f"{r.name} is starting" for r in self._roles if not r.started.is_set()]
        problems += [f"{r.name} is stopping" for r in self._roles if r.stopping.is_set()]
        return _verdict(problems)

    async def _metrics(self, request: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})


async def _measure(link: Link) -> float:
    await asyncio.gather(link.memory.measurement.refresh(), link.replicas.count.refresh())
    return link.memory.used_share


def _verdict(problems: list[str]) -> web.Response:
    return web.Response(status=503 if problems else 200, text="\n".join(problems or ["ok"]) + "\n")

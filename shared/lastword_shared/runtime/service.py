"""Runs roles in one process, with their probes and metrics."""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from lastword_shared import codec
from lastword_shared.errors import SettingsError, Unavailable
from lastword_shared.platform.catalog import Catalog
from lastword_shared.redis.link import RENEW_SECONDS, Link
from lastword_shared.redis.outage import patiently
from lastword_shared.redis.permissions import missing_rules
from lastword_shared.runtime.names import claim_name
from lastword_shared.runtime.role import Role
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.fleet.announcements import Retention, bots_of, claim_bots, identify_bot
from lastword_shared.store.people.accounts import Identity
from lastword_shared.store.turns.sweep import durability_warnings
from lastword_shared.tasks import cancel

REPEAT_SECONDS = 60
"""The retention is announced again this often, in case Redis has lost it."""
ASK_AGAIN_SECONDS = 10


class Announcer:
    """Any method raises `SettingsError` if an account's name belongs to another bot."""

    def __init__(
        self, store: Store, settings: Settings, roles: Collection[str], catalog: Catalog
    ) -> None:
        self._store, self._roles, self._catalog = store, roles, catalog
        self._retention = Retention(store.shards, settings)
        self._serves_accounts = not {"ingress", "delivery"}.isdisjoint(roles)
        self._accounts = settings.all_accounts() if self._serves_accounts else {}
        self._bots = bots_of(settings)
        self._unanswered: set[str] = set()
        """The platforms of these accounts have yet to say which bot each is."""
        self._unconfirmed = store.accounts.unconfirmed
        self._unconfirmed.update(self._accounts)
        for link in store.shards:
            link.is_role = True

    async def identify_bots(self) -> None:
        await asyncio.gather(*map(self._identify, self._accounts))

    async def announce(self) -> None:
        await self._claim_names()
        await self._retention.announce(self._roles)

    async def keep_announcing(self) -> None:
        """Catches up on what Redis or a platform was away for, until it is cancelled."""
        repeating = asyncio.create_task(self._repeat_retention())
        try:
            await self._catch_up()
            await repeating
        finally:
            await cancel(repeating)

    async def hold_bots(self) -> None:
        """Keeps other bots out for one lease, and restores an identity that was erased."""
        if self._serves_accounts:
            confirmed = self._accounts.keys() - self._unconfirmed
            identities = {name: codec.dump(self._identity(name)) for name in confirmed}
            await claim_bots(self._store.shards, self._bots, hold=True, identities=identities)

    async def _repeat_retention(self) -> None:
        while True:
            has_reached_all = await patiently(lambda: self._retention.announce(self._roles))
            await asyncio.sleep(REPEAT_SECONDS if has_reached_all else 1)

    async def _catch_up(self) -> None:
        pause = 1
        while True:
            if self._unconfirmed:
                await patiently(self._claim_names)
            if not self._unanswered:
                return
            await asyncio.sleep(pause)
            await asyncio.gather(*map(self._identify, list(self._unanswered)))
            pause = min(2 * pause, ASK_AGAIN_SECONDS)

    async def _identify(self, name: str) -> None:
        bot = await identify_bot(self._accounts[name], self._catalog)
        self._unanswered.discard(name)
        if bot is None:
            self._unanswered.add(name)
        elif bot:
            self._bots[name] = bot
            self._unconfirmed.add(name)

    async def _claim_names(self) -> None:
        await claim_bots(self._store.shards, self._bots, hold=self._serves_accounts)
        for name in sorted(self._unconfirmed):
            await claim_name(self._store, name, self._identity(name))
            self._unconfirmed.discard(name)

    def _identity(self, name: str) -> Identity:
        account = self._accounts[name]
        return Identity("settings", account.platform, self._bots.get(name, ""), account.agent)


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

"""Runs roles in one process, with their probes and metrics."""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from lastword_shared import codec
from lastword_shared.errors import SettingsError, Unavailable
from lastword_shared.platform.catalog import Catalog
from lastword_shared.redis.link import RENEW_SECONDS, Link
from lastword_shared.redis.outage import retry_redis
from lastword_shared.redis.permissions import missing_rules
from lastword_shared.redis.persistence import durability, durability_warnings
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.fleet.announcements import Retention, bots_of, claim_bots, identify_bot
from lastword_shared.store.migrations import (
    FORMAT,
    MigrationUnderWay,
    NotMigrated,
    check_number,
    migrate,
)
from lastword_shared.store.people.accounts import Identity
from lastword_shared.tasks import cancel, in_background, until
from .account_names import claim_name
from .role import Role

log = logging.getLogger(__name__)

REPEAT_SECONDS = 60
"""The sinks and the retention are announced again this often, in case Redis has lost them."""
ASK_AGAIN_SECONDS = 10


class Announcer:
    """Any method raises `SettingsError` if an account's name belongs to another bot."""

    def __init__(
        self, store: Store, settings: Settings, roles: Collection[str], catalog: Catalog
    ) -> None:
        self._store, self._roles, self._catalog = store, roles, catalog
        self._settings, self._retention = settings, Retention(store.shards, settings)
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
        with suppress(Unavailable):  # The other shards take work without the first.
            await self._claim_names()
        await self._announce_settings()

    async def keep_announcing(self) -> None:
        """Catches up on what Redis or a platform was away for, until it is cancelled."""
        async with in_background(self._repeat_settings()) as (repeating,):
            await self._catch_up()
            await repeating

    async def hold_bots(self) -> None:
        """Keeps other bots out for one lease, and restores an identity that was erased."""
        if self._serves_accounts:
            confirmed = self._accounts.keys() - self._unconfirmed
            identities = {name: codec.dump(self._identity(name)) for name in confirmed}
            await claim_bots(self._store.shards, self._bots, hold=True, identities=identities)

    async def _announce_settings(self) -> bool:
        """Announces the sinks and the retention. True if every shard was there."""
        store, sinks = self._store, self._settings.sink_names
        bound = self._settings.limits.journal_seconds
        told = await store.shards.ask_reachable(lambda to: store.journal.register(to, sinks, bound))
        return await self._retention.announce(self._roles) and len(told) == len(store.shards)

    async def _repeat_settings(self) -> None:
        while True:
            has_reached_all = await retry_redis(self._announce_settings)
            await asyncio.sleep(REPEAT_SECONDS if has_reached_all else 1)

    async def _catch_up(self) -> None:
        pause = 1
        while True:
            if self._unconfirmed:
                await retry_redis(self._claim_names)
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
        return Identity.in_settings(name, self._accounts[name], self._bots.get(name, ""))


class Service:
    def __init__(
        self, store: Store, settings: Settings, roles: Sequence[Role], catalog: Catalog
    ) -> None:
        self._store, self._settings, self._roles = store, settings, roles
        self._announcer = Announcer(store, settings, self._names, catalog)
        self._redis_problem = "Redis is unavailable"
        self._is_format_confirmed = False
        self._is_held_back = asyncio.Event()
        """It is set if the roles cannot start yet: Redis is away, or older workers still run."""
        self.port: int | None = None

    async def run(self, stop: asyncio.Event, *, http: bool = True) -> None:
        """Works until `stop` is set or a role fails. The roles wind down in their order."""
        await self._announcer.identify_bots()
        await self._check_access()
        async with self._listening(http):
            await until(stop, self._confirm_format())
            if not self._is_format_confirmed:
                return self._is_held_back.set()
            with suppress(Unavailable):
                await self._announcer.announce()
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
                    await self._store.fleet.heartbeat(self._names, leaving=True)

    async def started(self) -> None:
        """Waits until the roles work, or are known to have to wait."""
        for role in self._roles:
            await until(self._is_held_back, role.started.wait())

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

    async def _confirm_format(self) -> None:
        """Waits until the data has this release's format, and migrates it as soon as it may."""

        def pass_probes() -> None:
            self._redis_problem = ""

        reason = ""
        while not self._is_format_confirmed:
            try:
                if not self._store.shards.layout.is_confirmed:
                    await self._store.shards.check_access()
                await migrate(self._store, on_older_turns=pass_probes)
                self._is_format_confirmed = True
            except MigrationUnderWay:
                await asyncio.sleep(0.05)
            except Unavailable as error:
                self._redis_problem = (
                    "" if isinstance(error, NotMigrated) else "Redis is unavailable"
                )
                self._is_held_back.set()
                if isinstance(error, NotMigrated) and reason != (reason := str(error)):
                    log.warning("waiting, since %s", reason)
                await asyncio.sleep(0.25)
        for role in self._roles:
            role.pulse()

    @web.middleware
    async def _only_probes_at_first(
        self, request: web.Request, handler: Handler
    ) -> web.StreamResponse:
        """Until the format is confirmed, whoever brings work is told to bring it again."""
        if self._is_format_confirmed or request.path in ("/healthz", "/readyz", "/metrics"):
            return await handler(request)
        error = {
            "code": "unavailable",
            "message": "Redis is unavailable, or its data is being migrated",
        }
        return web.json_response({"error": error}, status=503, headers={"Retry-After": "1"})

    async def _beat(self) -> None:
        config = await retry_redis(partial(durability, self._store.shards))
        for warning in durability_warnings(config):
            log.warning(warning)
        shards, number = self._store.shards, None if self._settings.is_private else FORMAT
        while True:
            try:
                numbers = await self._store.fleet.heartbeat(self._names, number)
                for stored in numbers.values():
                    check_number(stored)
                primaries = list(numbers)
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
        limit = self._settings.limits.request_bytes
        app = web.Application(client_max_size=limit, middlewares=[self._only_probes_at_first])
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
        roles = self._roles if self._is_format_confirmed else ()
        return _verdict([f"{role.name} is wedged" for role in roles if role.wedged])

    async def _readyz(self, request: web.Request) -> web.Response:
        problems = [self._redis_problem] if self._redis_problem else []
        if not self._is_format_confirmed:  # The rollout must go on, to stop the older workers.
            return _verdict(problems)
        problems += [f"{r.name} is starting" for r in self._roles if not r.started.is_set()]
        problems += [f"{r.name} is stopping" for r in self._roles if r.stopping.is_set()]
        return _verdict(problems)

    async def _metrics(self, request: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})


async def _measure(link: Link) -> float:
    await asyncio.gather(
        link.server.memory.measurement.refresh(), link.server.replicas.count.refresh()
    )
    return link.server.memory.used_share


def _verdict(problems: list[str]) -> web.Response:
    return web.Response(status=503 if problems else 200, text="\n".join(problems or ["ok"]) + "\n")

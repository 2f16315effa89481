"""The ingress role."""

import asyncio
from contextlib import suppress

from aiohttp import web

from lastword_producer.ingress.api import Api
from lastword_producer.ingress.console import console_routes
from lastword_producer.ingress.receivers import Receivers
from lastword_producer.ingress.sites import site_route
from lastword_producer.ingress.webhooks import webhook_route
from lastword_shared.accounts.registry import Registry
from lastword_shared.errors import Unavailable
from lastword_shared.runtime.role import Role, cancel, wait_for
from lastword_shared.seam.platform import Catalog
from lastword_shared.settings import Settings
from lastword_shared.store import Store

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
        pipelines, limits = self._receivers.pipelines, self._registry.settings.limits
        app.add_routes([webhook_route(pipelines, limits), site_route(pipelines, limits)])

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

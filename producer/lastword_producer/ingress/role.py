"""The ingress role."""

import asyncio

from aiohttp import web

from lastword_producer.ingress.api import Api
from lastword_producer.ingress.source import Source
from lastword_shared.runtime.role import Role, cancel, wait_for
from lastword_shared.seam.platform import Catalog
from lastword_shared.settings import Settings
from lastword_shared.store import Store


class Ingress(Role):
    name = "ingress"

    def __init__(self, store: Store, settings: Settings, catalog: Catalog) -> None:
        super().__init__()
        self._api = Api(store, settings, self.stopping)
        self._sources: list[Source] = [
            source(name, account, store, settings)
            for name, account in settings.all_accounts().items()
            if (source := catalog.source_of(account))
        ]

    def mount(self, app: web.Application) -> None:
        self._api.mount(app)
        for source in self._sources:
            app.add_routes(source.routes())

    async def run(self) -> None:
        tasks = [asyncio.create_task(source.run()) for source in self._sources]
        self.started.set()
        try:
            while not await wait_for(self.stopping, 0.5):
                self.pulse()
                for task in tasks:
                    if task.done():
                        task.result()
            await cancel(*tasks)  # another replica can poll while this one's uploads end
            await self._api.drain()
        finally:
            await cancel(*tasks)
            await self._api.close()

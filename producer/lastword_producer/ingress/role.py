"""The ingress role."""

import asyncio

from aiohttp import web

from lastword_producer.ingress.api import Api
from lastword_producer.ingress.pipeline import Pipeline
from lastword_producer.ingress.webhooks import webhook_route
from lastword_shared.runtime.role import Role, cancel, wait_for
from lastword_shared.seam.platform import Catalog
from lastword_shared.seam.source import Source
from lastword_shared.settings import Settings
from lastword_shared.store import Store


class Ingress(Role):
    name = "ingress"

    def __init__(self, store: Store, settings: Settings, catalog: Catalog) -> None:
        super().__init__()
        self._api = Api(store, settings, self.stopping)
        self._sources: dict[str, Source] = {}
        self._pipelines: dict[str, Pipeline] = {}
        for name, account in settings.all_accounts().items():
            if source := catalog.source_of(account):
                self._sources[name] = source(name, account)
                allowed_users = getattr(account, "allowed_users", ())
                self._pipelines[name] = Pipeline(name, allowed_users, store, settings)

    def mount(self, app: web.Application) -> None:
        self._api.mount(app)
        app.add_routes([webhook_route(self._pipelines)])

    async def run(self) -> None:
        tasks = [
            asyncio.create_task(self._pipelines[name].run(source))
            for name, source in self._sources.items()
        ]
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

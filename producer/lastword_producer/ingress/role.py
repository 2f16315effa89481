"""The ingress role."""

import asyncio

from aiohttp import web

from lastword_producer.ingress.api import Api
from lastword_producer.ingress.pipeline import Pipeline
from lastword_producer.ingress.source import Source as OldSource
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
        self._old_sources: list[OldSource] = []
        for name, account in settings.all_accounts().items():
            source = catalog.source_of(account)
            if source and issubclass(source, OldSource):
                self._old_sources.append(source(name, account, store, settings))
            elif source:
                self._sources[name] = source(name, account)
                allowed_users = getattr(account, "allowed_users", ())
                self._pipelines[name] = Pipeline(name, allowed_users, store, settings)

    def mount(self, app: web.Application) -> None:
        self._api.mount(app)
        for source in self._old_sources:
            app.add_routes(source.routes())
        app.add_routes([webhook_route(self._pipelines)])

    async def run(self) -> None:
        tasks = [asyncio.create_task(source.run()) for source in self._old_sources]
        for name, pipeline in self._pipelines.items():
            tasks.append(asyncio.create_task(pipeline.announce_users()))
            tasks.append(asyncio.create_task(self._sources[name].run(pipeline)))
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
            await asyncio.gather(*(pipeline.close() for pipeline in self._pipelines.values()))
            await self._api.close()

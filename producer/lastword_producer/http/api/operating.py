"""The routes for whoever is on call. Each answers with what its command prints for `--json`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, ConfigDict, Field

from lastword_producer.http.api.body import read_query
from lastword_producer.operations import chats, status, trend, turns
from lastword_producer.operations import turns as repairs
from lastword_producer.operations.table import Report, scrubbed
from lastword_shared.runtime.registry import Registry
from lastword_shared.settings.masking import Scrubber
from lastword_shared.store import Store

MOST_ROWS = 100
"""A turn comes with its whole answer, and ingress has other work than to carry those."""


class _Listing(BaseModel):
    model_config = ConfigDict(extra="forbid")

    limit: Annotated[int, Field(ge=1, le=MOST_ROWS)] = 20


class _ChatSearch(_Listing):
    sender: str | None = None


class _TurnSearch(_ChatSearch):
    chat: str | None = None


@dataclass(frozen=True)
class OperatingRoutes:
    store: Store
    registry: Registry
    scrub: Scrubber

    def add_to(self, router: web.UrlDispatcher) -> None:
        reads = {
            "/status": self._status,
            "/trend": self._trend,
            "/chats": self._chats,
            "/turns": self._turns,
            "/turns/{id}/timeline": self._timeline,
            "/failed": self._failed,
            "/dead": self._dead,
        }
        for path, report in reads.items():
            router.add_get(path, self._answering(report), allow_head=False)
        router.add_post("/dead/{id}/retry", self._answering(self._retry_dead))
        router.add_delete("/dead/{id}", self._answering(self._drop_dead))

    def _answering(self, make: Callable[[web.Request], Awaitable[Report]]) -> Handler:
        async def answer(request: web.Request) -> web.Response:
            report = scrubbed(await make(request), self.scrub)
            return web.json_response(report, headers={"Cache-Control": "no-store"})

        return answer

    async def _status(self, request: web.Request) -> Report:
        return await status.report(self.store, self.registry.accounts)

    async def _trend(self, request: web.Request) -> Report:
        return await trend.report(self.store)

    async def _chats(self, request: web.Request) -> Report:
        query = read_query(request, _ChatSearch)
        return await chats.report(self.store, query.sender, query.limit)

    async def _turns(self, request: web.Request) -> Report:
        query = read_query(request, _TurnSearch)
        return await turns.latest(self.store, query.chat, query.sender, query.limit)

    async def _timeline(self, request: web.Request) -> Report:
        return await turns.one(self.store, request.match_info["id"])

    async def _failed(self, request: web.Request) -> Report:
        return await repairs.failed_turns(self.store, read_query(request, _Listing).limit)

    async def _dead(self, request: web.Request) -> Report:
        return await repairs.dead_letters(self.store, read_query(request, _Listing).limit)

    async def _retry_dead(self, request: web.Request) -> Report:
        return await repairs.retry(self.store, request.match_info["id"])

    async def _drop_dead(self, request: web.Request) -> Report:
        return await repairs.drop(self.store, request.match_info["id"])

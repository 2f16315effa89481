"""The routes for prompts."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, TypeVar

from aiohttp import web
from pydantic import BaseModel, Field, ValidationError

from lastword_producer.http.api.body import RequestBody, check_values, problem, read_query
from lastword_producer.operations.prompts import Answer, Offer, Offers, described
from lastword_producer.operations.table import Report, scrubbed
from lastword_shared.errors import InvalidInput
from lastword_shared.model.address import Address
from lastword_shared.settings.masking import Scrubber
from lastword_shared.tasks import until
from lastword_shared.telemetry import logs

M = TypeVar("M", bound=BaseModel)

BODY_BYTES = 500_000
LONGEST_WAIT_SECONDS = 50


class _Listing(BaseModel):
    chat: str | None = None
    offset: Annotated[int, Field(ge=0, le=10_000)] = 0
    limit: Annotated[int, Field(ge=1, le=1000)] = 100


class _Waiting(BaseModel):
    wait: Annotated[float, Field(ge=0, le=LONGEST_WAIT_SECONDS)] = 0


@dataclass(frozen=True)
class PromptRoutes:
    offers: Offers
    chat_of: Callable[[web.Request], Address]
    stopping: asyncio.Event
    silence_seconds: float
    scrub: Scrubber = field(default_factory=lambda: Scrubber(()))

    def add_to(self, router: web.UrlDispatcher) -> None:
        router.add_post("/chats/{chat:.+}/prompts", self._offer)
        router.add_get("/prompts", self._list, allow_head=False)
        router.add_get("/prompts/{id}", self._get, allow_head=False)
        router.add_post("/prompts/{id}/decision", self._decide)

    async def _offer(self, request: web.Request) -> web.Response:
        chat, key = self.chat_of(request), request.headers.get("Idempotency-Key")
        prompt = await self.offers.offer(chat, await self._body(request, Offer), key)
        return self._masked(described(await self.offers.get(prompt)))

    async def _list(self, request: web.Request) -> web.Response:
        query = read_query(request, _Listing)
        chat = None if query.chat is None else Address.parse(query.chat)
        found = await self.offers.waiting(chat, query.offset, query.limit)
        return self._masked({"prompts": [described(asked) for asked in found]})

    async def _get(self, request: web.Request) -> web.Response:
        prompt = request.match_info["id"]
        if wait := read_query(request, _Waiting).wait:
            await until(self.stopping, self.offers.get(prompt, wait))
        return self._masked(described(await self.offers.get(prompt)))

    async def _decide(self, request: web.Request) -> web.Response:
        answer, key = await self._body(request, Answer), request.headers.get("Idempotency-Key")
        counts, asked = await self.offers.decide(request.match_info["id"], answer, "api", key)
        return self._masked(described(asked) | {"counted": counts})

    def _masked(self, report: Report) -> web.Response:
        """The log's secrets include those of the accounts that were added at run time."""
        report = scrubbed(scrubbed(report, self.scrub), logs.SCRUBBER)
        return web.json_response(report, headers={"Cache-Control": "no-store"})

    async def _body(self, request: web.Request, kind: type[M]) -> M:
        body = "".join(
            [text async for text in RequestBody(request, BODY_BYTES, self.silence_seconds)]
        )
        try:
            return kind.model_validate_json(check_values(body))
        except ValidationError as error:
            raise InvalidInput(f"the body is not right ({problem(error)})") from None

"""The routes that list and cancel scheduled turns."""

from aiohttp import web

from lastword_producer.writing.programs import Programs
from lastword_shared.errors import InvalidInput
from lastword_shared.model.address import Address


class ScheduledRoutes:
    def __init__(self, programs: Programs) -> None:
        self._programs = programs

    def add_to(self, router: web.UrlDispatcher) -> None:
        router.add_get("/scheduled", self._list, allow_head=False)
        router.add_delete("/scheduled/{id}", self._cancel)

    async def _list(self, request: web.Request) -> web.Response:
        chat, limit = request.query.get("chat"), request.query.get("limit", "100")
        if not (limit.isdecimal() and len(limit) < 10):
            raise InvalidInput("limit must be a whole number")
        address = None if chat is None else Address.parse(chat)
        turns, total = await self._programs.scheduled(address, int(limit))
        return web.json_response({"scheduled": [each.as_json() for each in turns], "total": total})

    async def _cancel(self, request: web.Request) -> web.Response:
        turn = request.match_info["id"]
        return web.json_response({"turn": turn, "cancelled": await self._programs.cancel(turn)})

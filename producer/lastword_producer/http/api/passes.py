"""The routes that issue and revoke the passes of a hosted chat."""

from collections.abc import Callable

from aiohttp import web
from pydantic import ValidationError

from lastword_producer.http.api.body import RequestBody, problem
from lastword_shared.errors import InvalidInput
from lastword_shared.model.address import Address
from lastword_shared.platform.hosting import PassRequest, issue_pass
from lastword_shared.runtime.registry import Registry

BODY_BYTES = 10_000


def pass_routes(
    registry: Registry, chat_of: Callable[[web.Request], Address]
) -> list[web.RouteDef]:
    passes = registry.store.passes

    async def issue(request: web.Request) -> web.Response:
        chat, wanted = (
            chat_of(request),
            await _wanted(request, registry.settings.agent.stall_seconds),
        )
        account, own_url = registry.accounts.get(chat.account), f"{request.scheme}://{request.host}"
        issued = await issue_pass(passes, account, chat, wanted, own_url)
        return web.json_response(issued, headers={"Cache-Control": "no-store"})

    async def revoke(request: web.Request) -> web.Response:
        await passes.revoke(chat := chat_of(request))
        return web.json_response({"chat": str(chat)})

    path = "/chats/{chat:.+}/tokens"
    return [web.post(path, issue), web.delete(path, revoke)]


async def _wanted(request: web.Request, silence_seconds: float) -> PassRequest:
    if not request.body_exists:
        return PassRequest()
    body = "".join([text async for text in RequestBody(request, BODY_BYTES, silence_seconds)])
    try:
        return PassRequest.model_validate_json(body.strip() or "{}")
    except ValidationError as error:
        shape = '{"sender": {"id": "...", "name": "..."}, "seconds": 3600}'
        raise InvalidInput(f"the body may hold {shape} ({problem(error)})") from None

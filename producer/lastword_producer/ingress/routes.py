"""The routes of webhooks and of hosted sites. Accounts join and leave them at run time."""

import asyncio
from collections.abc import Mapping

from aiohttp import web

from lastword_shared.errors import InvalidInput, Unavailable
from lastword_shared.platform.hosted import SITES
from lastword_shared.platform.source import NotSigned, Post, Reply
from lastword_shared.runtime.fairness import Busy
from lastword_shared.runtime.traffic import Traffic, body_bytes
from lastword_shared.settings import Limits
from .inlet import AccountInlet

BODY_SECONDS = 60


def webhook_routes(
    inlets: Mapping[str, AccountInlet], limits: Limits, started: asyncio.Event
) -> list[web.RouteDef]:
    traffic = Traffic(limits)

    async def posted(request: web.Request) -> web.Response:
        inlet = inlets.get(request.match_info["account"])
        if not (inlet and inlet.webhook):
            raise _not_served(inlet, started)
        # Anyone can post, and a signature can be checked only once the body has been read.
        owner = request.match_info["account"], request.remote or ""
        try:
            async with traffic.reserve(owner, body_bytes(request, limits.request_bytes)) as reading:
                async with reading(), asyncio.timeout(BODY_SECONDS):
                    body = await request.read()
                post = Post(request.headers, body, request.raw_path.partition("?")[2])
                heard = await inlet.webhook(post)
            if isinstance(heard, Reply):
                return _response(heard)
            await inlet.wait_until_stored(*heard)
        except NotSigned as error:
            return web.Response(status=401, text=f"{error}\n")
        except InvalidInput as error:
            return web.Response(status=400, text=f"{error}\n")
        except TimeoutError:
            return web.Response(status=408, text=f"the body took over {BODY_SECONDS} s\n")
        except (Unavailable, Busy) as error:
            return web.Response(status=503, text=f"{error}\n")
        return web.Response()

    async def tried(request: web.Request) -> web.Response:
        inlet = inlets.get(request.match_info["account"])
        if not (inlet and inlet.handshake):
            raise _not_served(inlet, started)
        try:
            return _response(Reply(inlet.handshake(request.query)))
        except NotSigned as error:
            return web.Response(status=401, text=f"{error}\n")

    return [web.post("/webhooks/{account}", posted), web.get("/webhooks/{account}", tried)]


def _not_served(inlet: AccountInlet | None, started: asyncio.Event) -> web.HTTPException:
    """A platform may take a 404 as final, so an ingress that starts or stops answers 503."""
    if inlet.is_away if inlet else not started.is_set():
        return web.HTTPServiceUnavailable(headers={"Retry-After": "1"})
    return web.HTTPNotFound()


def _response(reply: Reply) -> web.Response:
    if not isinstance(reply.content, str):
        return web.json_response(reply.content)
    headers = {"X-Content-Type-Options": "nosniff"}
    return web.Response(text=reply.content, content_type=reply.content_type, headers=headers)


def site_route(
    inlets: Mapping[str, AccountInlet], limits: Limits, started: asyncio.Event
) -> web.RouteDef:
    traffic = Traffic(limits)

    async def visited(request: web.Request) -> web.StreamResponse:
        account, path = request.match_info["account"], request.match_info["path"]
        inlet = inlets.get(account)
        if not (inlet and inlet.site):
            raise _not_served(inlet, started)
        if not path:  # A site's addresses are relative, so that a proxy may serve it anywhere.
            raise web.HTTPFound(f"{account}/")
        return await inlet.site(request, path.removeprefix("/"), traffic)

    return web.route("*", SITES + "/{account}{path:(/.*)?}", visited)

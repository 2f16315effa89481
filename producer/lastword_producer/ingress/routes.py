"""The routes of webhooks and of hosted sites. Accounts join and leave them at run time."""

import asyncio
from collections.abc import Mapping, Sequence

from aiohttp import web

from lastword_shared.errors import InvalidInput, Unavailable
from lastword_shared.platform.hosted import SITES
from lastword_shared.platform.source import Handshake, NotSigned, Post
from lastword_shared.runtime.fairness import Busy
from lastword_shared.runtime.traffic import Traffic, body_bytes
from lastword_shared.settings import Limits
from .pipeline import Pipeline

BODY_SECONDS = 60
OUTAGE_SECONDS = 1
"""How long a post waits for Redis, before the platform is asked to post it again."""


def webhook_route(pipelines: Mapping[str, Pipeline], limits: Limits) -> web.RouteDef:
    traffic = Traffic(limits)

    async def posted(request: web.Request) -> web.Response:
        pipeline = pipelines.get(request.match_info["account"])
        if not (pipeline and pipeline.webhook):
            raise web.HTTPNotFound
        # Anyone can post, and a signature can be checked only once the body has been read.
        owner = request.match_info["account"], request.remote or ""
        try:
            async with traffic.reserve(owner, body_bytes(request, limits.request_bytes)) as reading:
                async with reading(), asyncio.timeout(BODY_SECONDS):
                    body = await request.read()
                heard = await pipeline.webhook(Post(request.headers, body))
            if isinstance(heard, Handshake):
                return web.json_response(heard.reply)
            await _until_stored(pipeline, heard)
        except NotSigned as error:
            return web.Response(status=401, text=f"{error}\n")
        except InvalidInput as error:
            return web.Response(status=400, text=f"{error}\n")
        except TimeoutError:
            return web.Response(status=408, text=f"the body took over {BODY_SECONDS} s\n")
        except (Unavailable, Busy) as error:
            return web.Response(status=503, text=f"{error}\n")
        return web.Response()

    return web.post("/webhooks/{account}", posted)


async def _until_stored(pipeline: Pipeline, handed_in: Sequence[asyncio.Future[bool]]) -> None:
    for stored in handed_in:
        while not stored.done():
            await asyncio.wait([stored], timeout=OUTAGE_SECONDS)
            if pipeline.waits_for_redis and not stored.done():
                raise Unavailable("Redis is unavailable")
        if not stored.result():
            raise Unavailable("ingress has too much to store, or is shutting down")


def site_route(pipelines: Mapping[str, Pipeline], limits: Limits) -> web.RouteDef:
    traffic = Traffic(limits)

    async def visited(request: web.Request) -> web.StreamResponse:
        account, path = request.match_info["account"], request.match_info["path"]
        pipeline = pipelines.get(account)
        if not (pipeline and pipeline.site):
            raise web.HTTPNotFound
        if not path:  # A site's addresses are relative, so that a proxy may serve it anywhere.
            raise web.HTTPFound(f"{account}/")
        return await pipeline.site(request, path.removeprefix("/"), traffic)

    return web.route("*", SITES + "/{account}{path:(/.*)?}", visited)

"""The one route to the sites of hosted platforms. Accounts join and leave it as the server runs."""

from collections.abc import Mapping

from aiohttp import web

from lastword_producer.ingress.pipeline import Pipeline
from lastword_shared.runtime.traffic import Traffic
from lastword_shared.seam.hosting import SITES
from lastword_shared.settings import Limits


def site_route(pipelines: Mapping[str, Pipeline], limits: Limits) -> web.RouteDef:
    traffic = Traffic(limits)

    async def visited(request: web.Request) -> web.StreamResponse:
        pipeline = pipelines.get(request.match_info["account"])
        if not (pipeline and pipeline.site):
            raise web.HTTPNotFound
        return await pipeline.site(request, request.match_info["path"], traffic)

    return web.route("*", SITES + "/{account}/{path:.*}", visited)

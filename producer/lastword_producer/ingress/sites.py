"""The one route to the sites of hosted platforms. Accounts join and leave it as the server runs."""

from collections.abc import Mapping

from aiohttp import web

from lastword_producer.ingress.pipeline import Pipeline
from lastword_shared.seam.hosting import SITES


def site_route(pipelines: Mapping[str, Pipeline]) -> web.RouteDef:
    async def visited(request: web.Request) -> web.StreamResponse:
        pipeline = pipelines.get(request.match_info["account"])
        if not (pipeline and pipeline.site):
            raise web.HTTPNotFound
        return await pipeline.site(request, request.match_info["path"])

    return web.route("*", SITES + "/{account}/{path:.*}", visited)

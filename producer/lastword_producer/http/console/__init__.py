"""The console: a page that holds no data, and reads the API with a token that it is given."""

from importlib.resources import files

from aiohttp import web

from lastword_shared.runtime.static import StaticFiles
from lastword_shared.settings import Settings


def console_routes(settings: Settings) -> list[web.RouteDef]:
    page = StaticFiles(files(__package__) / "page")

    async def serve(request: web.Request) -> web.Response:
        if not settings.http.api_token:
            reason = "The console is closed: set LASTWORD_HTTP__API_TOKEN to open it.\n"
            raise web.HTTPForbidden(text=reason)
        return page.response(request, request.match_info["name"])

    async def add_slash(request: web.Request) -> web.Response:
        """The page's own addresses are relative, so that a proxy may serve it under any path."""
        raise web.HTTPFound("console/")

    return [web.get("/console", add_slash), web.get("/console/{name:[^/]*}", serve)]

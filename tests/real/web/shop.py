"""A site that embeds the web chat with the manual's own lines."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from aiohttp import web

from tests.support.web import API_TOKEN, Visitor, ask_for_pass, call

MANUAL = re.findall("```html\n(.*?)```", Path("docs/platforms/web.md").read_text(), re.DOTALL)
BUBBLE, CALLBACK, FRAME, RENEWAL = MANUAL
COUNTER = "<script>expiries = 0; addEventListener('message', () => expiries++)</script>"


@dataclass
class Shop:
    """A site whose pages show the chat of whoever is signed in."""

    port: int = 0
    origin: str = ""
    user: str = "ann"
    frame: str = FRAME
    script: str = ""
    caching: str = "no-store"
    links: int = 0
    """How often its route was asked for a link."""
    reports: list[str] = field(default_factory=list)

    async def link(self):
        issued = await ask_for_pass(self.port, f"web:{self.user}", sender={"id": self.user})
        return issued["url"]

    async def serve(self, request):
        if request.path == "/chat-link":
            self.links += 1
            return web.Response(text=await self.link())
        if request.path == "/report":
            self.reports.append(request.query["shown"])
            return web.Response()
        html = "Elsewhere"
        if request.path != "/elsewhere":
            html = COUNTER + self.frame.replace("URL", await self.link()) + self.script
            html = html.replace("127.0.0.1:8080", f"127.0.0.1:{self.port}")
        headers = {"Cache-Control": self.caching}
        return web.Response(text=html, content_type="text/html", headers=headers)

    async def set_src(self, page):
        await page.locator("iframe").evaluate("(frame, url) => frame.src = url", await self.link())

    async def end(self, route):
        assert (await call("DELETE", f"http://127.0.0.1:{self.port}/v1/{route}", API_TOKEN)).ok

    async def stored(self, user):
        return await (await Visitor.of(self.port, f"web:{user}")).settled()

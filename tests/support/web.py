"""The web chat as its page uses it, without a browser."""

import base64
import json
import secrets
from contextlib import asynccontextmanager

import aiohttp

from tests.support.waiting import until

API_TOKEN = "the-api-token"
OPEN = {"web": {"enabled": True}, "http": {"port": 0, "api_token": API_TOKEN}}


async def call(method, url, token=None, **options):
    """Returns the response, with its bytes as `data`."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with aiohttp.request(method, url, headers=headers, **options) as response:
        response.data = await response.read()
        return response


async def ask_for_pass(port, chat="web:ann", **wanted):
    """Does what an app's backend does."""
    url = f"http://127.0.0.1:{port}/v1/chats/{chat}/tokens"
    response = await call("POST", url, API_TOKEN, json=wanted or None)
    assert response.status == 200, response.data
    return json.loads(response.data)


async def site_is_up(port, account="web"):
    async def answers():
        return (await call("GET", f"http://127.0.0.1:{port}/chat/{account}/")).ok

    await until(answers)


class Visitor:
    def __init__(self, url):
        self.site, _, self.token = url.partition("#")
        self._entries = {}
        self.is_answering = None

    @classmethod
    async def of(cls, port, chat="web:ann", **wanted):
        return cls((await ask_for_pass(port, chat, **wanted))["url"])

    def call(self, method, path, **options):
        return call(method, f"{self.site}api/{path}", self.token, **options)

    async def say(self, text, files=(), key=None):
        uploads = [
            {"name": file.name, "mime": file.mime, "data": base64.b64encode(file.data).decode()}
            for file in files
        ]
        fields = {"id": key or secrets.token_hex(8), "text": text, "files": uploads}
        return await self.call("POST", "messages", json=fields)

    @property
    def entries(self):
        return sorted(self._entries.values(), key=lambda entry: entry["place"])

    @property
    def texts(self):
        return [entry["text"] for entry in self.entries if entry.get("text")]

    @asynccontextmanager
    async def feed(self):
        """Gives `read_until(condition)`, which returns False if the feed ends first."""

        async def read_until(condition):
            async for line in response.content:
                event = json.loads(line.removeprefix(b"data: ").strip() or b"{}")
                if event.get("type") == "changes":
                    self._apply(event)
                    if not event["has_more"] and condition():
                        return True
            return False

        headers = {"Authorization": f"Bearer {self.token}"}
        url = f"{self.site}api/feed"
        async with aiohttp.request("GET", url, headers=headers, read_bufsize=2**20) as response:
            assert response.status == 200
            yield read_until

    async def read_until(self, condition=lambda: True):
        async with self.feed() as read_until:
            assert await read_until(condition)
        return self.texts

    async def settled(self):
        return await self.read_until(lambda: not self.is_answering)

    def _apply(self, event):
        if event["kept"] is not None:
            self._entries = {key: e for key, e in self._entries.items() if key in event["kept"]}
        self._entries |= {entry["id"]: entry for entry in event["entries"]}
        self.is_answering = event["is_answering"]

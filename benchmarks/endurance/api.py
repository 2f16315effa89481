"""The way to ingress, as through a load balancer whose callers repeat what fails."""

import asyncio
import itertools
import json
import secrets
import time
from contextlib import suppress
from functools import partial

import aiohttp

from tests.support.web import API_TOKEN

PATIENCE_SECONDS = 300
"""What has not happened after this long counts as lost. No other time is judged."""


class Broken(Exception):
    """lastword has not done what it promises."""


async def eventually(condition, what):
    """Returns what an async condition gives, once that is true."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := await condition()):
        if time.monotonic() > deadline:
            raise Broken(f"waited in vain for {what}")
        await asyncio.sleep(0.4)
    return result


class Api:
    def __init__(self, session, ports):
        self._session, self._urls = session, [f"http://127.0.0.1:{port}" for port in ports]
        self._in_turn = itertools.cycle(self._urls)

    @property
    def url(self):
        """That of each ingress in turn, whether it is up or not."""
        return next(self._in_turn)

    async def call(self, method, path, token=API_TOKEN, expect=(200,), headers=(), **options):
        """Returns the JSON of a 200, and None for another status that is expected."""
        key = {"Authorization": f"Bearer {token}", "Idempotency-Key": secrets.token_hex(8)}
        options["headers"] = key | dict(headers)

        async def try_once():
            with suppress(aiohttp.ClientError, TimeoutError):
                async with self._session.request(method, self.url + path, **options) as response:
                    if response.status not in (429, 502, 503):
                        return response.status, await response.text()

        status, text = await eventually(try_once, f"an answer to {method} {path}")
        if status not in expect:
            raise Broken(f"{method} {path} answered {status}: {text}")
        return (json.loads(text) if text.startswith("{") else {}) if status == 200 else None

    async def wait_for_page(self, path):
        """Each ingress learns of a new account by itself, a moment after it was added."""

        async def is_served(url):
            with suppress(aiohttp.ClientError):
                async with self._session.get(url + path) as response:
                    return response.ok

        for url in self._urls:
            await eventually(partial(is_served, url), f"{url}{path}")

    async def follow(self, path, on_event, token=API_TOKEN):
        """Reads server-sent events until it is cancelled, and resumes after each break."""
        headers = {"Authorization": f"Bearer {token}", "Last-Event-ID": "0"}
        options = {"headers": headers, "timeout": aiohttp.ClientTimeout(), "read_bufsize": 2**20}
        while True:
            with suppress(aiohttp.ClientError):
                async with self._session.get(self.url + path, **options) as response:
                    position = headers["Last-Event-ID"]
                    async for line in response.content:
                        if line.startswith(b"id: "):
                            position = line[4:].decode().strip()
                        elif line.startswith(b"data: ") and line.endswith(b"\n"):
                            on_event(json.loads(line[6:]))
                            headers["Last-Event-ID"] = position
            await asyncio.sleep(0.5)

"""Streams one turn to the server as the body of one request."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress

from lastword_client.errors import LastwordError
from lastword_client.server import Server, chat_path, key_header
from lastword_client.values import Json

KEEP_ALIVE_SECONDS = 5
"""The server gives up on a body that stays silent, so a blank line is sent this often."""
WATCH_SECONDS = 1


class _Abandoned(Exception):
    """It breaks the request off, which the server takes as it takes a writer's death."""


class Upload:
    """It keeps every line, so that a turn which can be resumed also outlives a server's restart."""

    def __init__(self, server: Server, chat: str, key: str, turn: str, resume: bool) -> None:
        self._server, self._chat, self._key, self._resume = server, chat, key, resume
        self._lines: list[bytes] = []
        self._news = asyncio.Event()
        self._closed = self._abandoned = False
        self.reply = asyncio.create_task(self._send(turn))
        """It is done as soon as the turn has ended on the server, as after a stop."""

    def add(self, line: Json) -> None:
        self._lines.append(json.dumps(line, separators=(",", ":")).encode() + b"\n")
        self._news.set()

    def close(self) -> None:
        self._closed = True
        self._news.set()

    def abandon(self) -> None:
        self._abandoned = True
        self.close()

    async def _send(self, turn: str) -> Json:
        watching = asyncio.create_task(self._watch(turn))
        try:
            return await (self._server.patiently(self._post) if self._resume else self._post())
        except _Abandoned:
            return {}
        finally:
            watching.cancel()

    async def _post(self) -> Json:
        return await self._server.call_once(
            "POST",
            chat_path(self._chat, "turns"),
            params={"resume": "true"} if self._resume else None,
            headers=key_header(self._key) | {b"Content-Type": b"application/x-ndjson"},
            content=self._body(),
        )

    async def _body(self) -> AsyncIterator[bytes]:
        sent = 0
        while True:
            self._news.clear()
            fresh, sent, is_last = self._lines[sent:], len(self._lines), self._closed
            yield b"".join(fresh) or b"\n"
            if is_last and self._abandoned:
                raise _Abandoned
            if is_last:
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                    await self._news.wait()

    async def _watch(self, turn: str) -> None:
        """httpx reads no reply before the body has ended, so this looks for an early end."""
        while not self._closed:
            await asyncio.sleep(WATCH_SECONDS)
            with suppress(LastwordError):
                if (await self._server.call_once("GET", f"/turns/{turn}"))["status"]:
                    self.close()

"""Streams one turn to the server as the body of one request."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass

from lastword_client.server import Server, chat_path, key_header
from lastword_client.values import Json, LastwordError, Refused, Unavailable

KEEP_ALIVE_SECONDS = 5
"""The server gives up on a body that stays silent, so a blank line is sent this often."""
WATCH_SECONDS = 1
MOST_REPEATS = 4
"""So often is a turn sent again after the server has broken its request off."""


@dataclass(frozen=True, slots=True)
class Sending:
    chat: str
    key: str
    at: str | None
    resume: bool
    remember: bool

    @property
    def query(self) -> dict[str, str | bool]:
        time = {} if self.at is None else {"at": self.at}
        return {"resume": self.resume, "remember": self.remember, **time}

    @property
    def can_be_repeated(self) -> bool:
        """A scheduled turn is stored whole or not at all."""
        return self.resume or self.at is not None


class _Abandoned(Exception):
    """It breaks the request off, which the server takes as it takes a writer's death."""


class Upload:
    """It keeps every line, so that a turn which can be resumed also outlives a server's restart."""

    def __init__(self, server: Server, sending: Sending, turn: str) -> None:
        self._server, self._sending = server, sending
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
            for _ in range(MOST_REPEATS if self._sending.can_be_repeated else 0):
                with suppress(Unavailable):
                    return await self._post()
                await self._wait_for_the_server(turn)
            return await self._post()
        except _Abandoned:
            return {}
        finally:
            watching.cancel()

    async def _wait_for_the_server(self, turn: str) -> None:
        await asyncio.sleep(min(WATCH_SECONDS, self._server.retry_seconds))
        with suppress(Refused):  # The turn may not exist yet.
            await self._server.call("GET", f"/turns/{turn}")

    async def _post(self) -> Json:
        return await self._server.call_once(
            "POST",
            chat_path(self._sending.chat, "turns"),
            params=self._sending.query,
            headers=key_header(self._sending.key) | {b"Content-Type": b"application/x-ndjson"},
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

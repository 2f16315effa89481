"""The body of a model's response, read as cheaply as many streams at once need it to be.

A model sends one HTTP chunk for each token. The SDK's layers and aiohttp's bookkeeping would cost
more for each of them than all that lastword then does with it.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiohttp
import httpx2

BACKLOG_BYTES = 8000
"""A read this large has more behind it."""
UNREAD_BYTES = 4_000_000
"""Past this, aiohttp pauses the socket, and a TLS server that then hangs up must be asked again."""


async def note_source(response: Any) -> None:
    """Finds aiohttp's own response before the SDK wraps it. There is no public way to it, and
    without it a stream only costs more to read."""
    with suppress(AttributeError):
        response.extensions["aiohttp"] = response.stream._stream._aiohttp_response


@asynccontextmanager
async def reading(response: httpx2.Response) -> AsyncIterator[AsyncIterator[bytes]]:
    """Gives the body's bytes as they come, and then closes the response."""
    source = response.extensions.get("aiohttp")
    try:
        if source is None or "content-encoding" in response.headers:
            yield response.aiter_bytes()
        else:
            if type(source.content) is aiohttp.StreamReader:
                source.content.__class__ = _Joining
                source.content._high_water = UNREAD_BYTES
            yield source.content.iter_any()
    finally:
        await response.aclose()


class _Joining(aiohttp.StreamReader):
    """Joins the HTTP chunks that wait to be read, where aiohttp would keep each apart."""

    __slots__ = ()

    def begin_http_chunk_receiving(self) -> None:
        pass

    def end_http_chunk_receiving(self) -> None:
        pass

    def feed_data(self, data: bytes, size: int = 0) -> bool:
        waiting = self._buffer
        if not waiting or len(waiting[-1]) >= BACKLOG_BYTES:
            return super().feed_data(data)  # This wakes the reader, or holds the sender back.
        waiting[-1] += data
        self._size += len(data)
        return False

    async def readany(self) -> bytes:
        """Gives what came before a cut, where aiohttp would raise at once."""
        return self._read_nowait(-1) if self._buffer else await super().readany()


class Resting:
    """Sockets that are left unread for a moment, so that their deltas come several at a time."""

    def __init__(self) -> None:
        self._sockets: list[asyncio.Transport] = []

    async def add(self, response: httpx2.Response, seconds: float) -> None:
        """All that rest at the same time are woken together. With TLS, only the reader rests."""
        # Once the body has ended there is no connection: it is back in the pool.
        connection = getattr(response.extensions.get("aiohttp"), "connection", None)
        if not (socket := connection and connection.transport):
            return
        if socket.get_extra_info("sslcontext"):
            # When a server closes, uvloop drops what its paused TLS connection has not passed on.
            # aiohttp drops what waits of a compressed body too, so that one's reader stays awake.
            if "content-encoding" not in response.headers:
                await asyncio.sleep(seconds)
        else:
            if not self._sockets:
                asyncio.get_running_loop().call_later(seconds, self._wake)
            socket.pause_reading()
            self._sockets.append(socket)

    def _wake(self) -> None:
        sockets, self._sockets = self._sockets, []
        for socket in sockets:
            if not socket.is_closing():
                socket.resume_reading()

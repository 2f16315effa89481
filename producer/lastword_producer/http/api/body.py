"""A request's body, as text, as it arrives."""

import asyncio
import codecs
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext

from aiohttp import web
from aiohttp.http import HttpProcessingError

from lastword_shared.decoding import Decoder
from lastword_shared.errors import InvalidInput, LimitExceeded
from lastword_shared.platform.http import unread_bytes
from lastword_shared.runtime.fairness import HolderPath
from lastword_shared.runtime.traffic import OnTheWire, Traffic, body_bytes
from .guard import Refusal

_CHARSETS = ("utf-8", "ascii", "iso8859-1", "cp1252")
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')

JSON_VALUES = 100_000
"""How many values one JSON text may hold. Each takes two bytes to send, and far more to read."""


class RequestBody:
    """Whatever the headers already show to be wrong is refused before anything is read."""

    def __init__(
        self,
        request: web.Request,
        max_bytes: int,
        silence_seconds: float,
        confirm: Callable[[], Awaitable[None]],
    ) -> None:
        """`confirm` raises once the request's token is revoked, so nothing later is taken."""
        self._confirm = confirm
        self._content, self._largest = request.content, body_bytes(request, max_bytes)
        self._on_the_wire: OnTheWire = nullcontext
        self._max_bytes, self._silence_seconds = max_bytes, silence_seconds
        self._decoder = Decoder("the body", _charset(request))
        if not request.body_exists:
            raise InvalidInput("the request has no body")
        self._check_size(request.content_length or 0)

    async def __aiter__(self) -> AsyncIterator[str]:
        size = 0
        while chunk := await self._read():
            await self._confirm()
            yield self._decoder.decode(chunk[: self._max_bytes - size])
            size += len(chunk)
            self._check_size(size)
        await self._confirm()
        yield self._decoder.decode(b"", final=True)

    @asynccontextmanager
    async def reserved(self, traffic: Traffic, owner: HolderPath) -> AsyncIterator[None]:
        """Waits for room, so that within the block all of the body may be held in memory."""
        async with traffic.reserve(owner, self._largest) as self._on_the_wire:
            try:
                yield
            finally:
                self._on_the_wire = nullcontext

    async def _read(self) -> bytes:
        try:
            async with asyncio.timeout(self._silence_seconds), self._on_the_wire():
                return await self._content.readany()
        except TimeoutError:
            message = f"nothing came for {self._silence_seconds:g} s"
            raise Refusal(408, "silent", message) from None
        except (web.RequestPayloadError, HttpProcessingError):
            raise InvalidInput("the body's chunks or compression are malformed") from None
        except (OSError, RuntimeError):  # the second, if the client had left before the read
            if (rest := unread_bytes(self._content)) or self._content.is_eof():
                return rest
            raise InvalidInput("the connection was lost before the body ended") from None

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            raise LimitExceeded(f"a request may have {self._max_bytes:,} bytes")


def media_type(request: web.Request) -> str | None:
    return request.content_type if "Content-Type" in request.headers else None


def unsupported(request: web.Request, wanted: str) -> Refusal:
    return Refusal(
        415,
        "wrong_type",
        f"the body is {request.content_type[:80]}, and this route takes {wanted}; "
        f"with curl, add -H 'Content-Type: {wanted.split()[0]}'",
    )


def check_values(text: str) -> str:
    """Returns some JSON, unless it holds too many values to be worth parsing."""
    if len(text) > JSON_VALUES:
        structure = _JSON_STRING.sub("", text, count=2 * JSON_VALUES)
        if sum(map(structure.count, ",[{")) > JSON_VALUES:
            raise LimitExceeded(f"one JSON text may hold {JSON_VALUES:,} values")
    return text


def _charset(request: web.Request) -> str:
    try:
        if (name := codecs.lookup(request.charset or "utf-8").name) in _CHARSETS:
            return name
    except (LookupError, ValueError):
        pass
    raise Refusal(415, "wrong_type", "the body's charset is not supported: send UTF-8")

"""Sends a request through the vendor's SDK, and feeds the raw response to a parser.

A model sends one HTTP chunk for each token, and waking for each costs more than all that lastword
then does with it. So a busy process reads its streams on a beat, and below the SDK's layers.
"""

import asyncio
import importlib
import logging
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import aclosing, suppress
from functools import cache, partial
from typing import Any
from urllib.request import getproxies

import aiohttp
import httpx2

from lastword_producer.backends.failures import Failure, FailureKind, classify
from lastword_producer.backends.loose import loads
from lastword_shared.platform.http import connector, retry_after, unread_bytes
from lastword_shared.settings.guard import Guard
from lastword_shared.settings.providers import ProviderSettings
from lastword_shared.tasks import on_the_beat
from .base import Customer
from .parser import ReplyParser

_CONNECT_SECONDS = 10
_KEEP_ALIVE_SECONDS = 30
_LINGER_SECONDS = 1  # after the end marker, for the usage and for a connection fit to use again
_OPENING_CHARS = 32  # enough to open a message
_BACKLOG_BYTES = 8000  # a read this large has more behind it
_MAX_ERROR_BYTES = 64_000
_HUNG_UP = (ConnectionResetError, BrokenPipeError, aiohttp.ServerDisconnectedError)
_COMMON_HEADERS = ("accept", "content-type", "user-agent", "anthropic-version")


class Transport:
    def __init__(self, settings: ProviderSettings, customer: Customer | None = None) -> None:
        is_anthropic = settings.api == "anthropic"
        sdk = importlib.import_module("anthropic" if is_anthropic else "openai")
        for name in (sdk.__name__, "httpx2"):  # below this level they log URLs and message text
            logging.getLogger(name).setLevel(logging.WARNING)
        key = settings.api_key.get_secret_value() if settings.api_key else ""
        guard = customer and customer.guard
        self._client = (sdk.AsyncAnthropic if is_anthropic else sdk.AsyncOpenAI)(
            api_key=key or "unused",  # given none, an SDK looks for one in the environment
            base_url=settings.url,
            max_retries=0,
            # A read timeout would set a timer for every chunk.
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            http_client=sdk.DefaultAioHttpClient(
                verify=_trusted_roots() if customer else True,
                transport=_guarded(sdk.__name__, guard) if guard else None,
                # 0 is no limit.
                limits=httpx2.Limits(max_connections=0, keepalive_expiry=_KEEP_ALIVE_SECONDS),
                follow_redirects=False,  # the headers are for this server alone
                event_hooks={"response": [_raise_for_status, _note_source]},
            ),
        )
        headers = {"Authorization": f"Bearer {key}" if key else sdk.Omit()}
        if customer or not settings.is_vendor:
            # The SDK takes some headers from the environment, where they were set for the
            # operator's dealings with the vendor.
            ambient = (h for h in self._client.default_headers if h.lower() not in _COMMON_HEADERS)
            headers = dict.fromkeys(ambient, sdk.Omit()) | headers
            if is_anthropic and key:
                headers["X-Api-Key"] = key
        headers["Accept-Encoding"] = "identity"  # compression holds deltas back
        headers |= {name: value.get_secret_value() for name, value in settings.headers.items()}
        self._headers = {name.title(): value for name, value in headers.items()}
        self._streams = 0
        self._paused: list[asyncio.Transport] = []
        # TLS inside TLS is never paused, as `_note_source` cannot reach the outer layer.
        self._may_pause = not any(url.startswith("https:") for url in getproxies().values())

    async def exchange(
        self,
        path: str,
        body: bytes,
        headers: Mapping[str, str],
        parser: ReplyParser,
        stall_seconds: float,
    ) -> None:
        """Post `body` and read to the end. Cancelling this closes the connection."""
        deadline = asyncio.timeout(stall_seconds)
        self._streams += 1
        try:
            async with deadline:
                response = await self._post(path, body, headers)
                async with aclosing(response), aclosing(_body(response)) as chunks:
                    pause = partial(self._pause, response)
                    await _read(chunks, parser, deadline, stall_seconds, pause)
        except TimeoutError:
            if not deadline.expired():
                raise  # from the sink
            if not parser.ended:
                detail = f"no progress for {stall_seconds:g} s"
                raise Failure(FailureKind.STALLED, detail, mid_reply=parser.progress > 0) from None
        finally:
            self._streams -= 1

    def _pause(self, response: httpx2.Response) -> None:
        """Leaves the socket unread until the next beat, so that deltas come several at a time."""
        seconds = on_the_beat(0, self._streams)
        if seconds and self._may_pause and (socket := _socket_of(response)):
            if not self._paused:
                asyncio.get_running_loop().call_later(seconds, self._resume)
            socket.pause_reading()
            self._paused.append(socket)

    def _resume(self) -> None:
        sockets, self._paused = self._paused, []
        for socket in sockets:
            if not socket.is_closing():
                socket.resume_reading()

    async def close(self) -> None:
        await self._client.close()

    async def _post(self, path: str, body: bytes, own: Mapping[str, str]) -> httpx2.Response:
        headers = self._headers | {name.title(): value for name, value in own.items()}
        post = partial(self._client.post, cast_to=httpx2.Response, options={"headers": headers})
        send: Callable[[], Awaitable[httpx2.Response]] = partial(
            post, path, content=body, stream=True
        )
        try:
            return await send()
        except Exception as error:
            if not isinstance(_first_cause(error), _HUNG_UP):
                raise _as_failure(error) from None
        # A server may close a pooled connection as it is reused. llama.cpp does after a stream.
        try:
            return await send()
        except Exception as error:
            raise _as_failure(error) from None


@cache
def _trusted_roots() -> ssl.SSLContext:
    """Customers' providers share one, since loading the certificates costs more than all else."""
    return httpx2.create_ssl_context()


def _guarded(sdk: str, guard: Guard) -> Any:
    """The SDK's own transport, over connections that pass the guard. It takes no proxy."""

    def session() -> aiohttp.ClientSession:
        options = {"ssl": _trusted_roots(), "keepalive_timeout": _KEEP_ALIVE_SECONDS}
        return aiohttp.ClientSession(connector=connector(guard, **options))

    module = importlib.import_module(f"{sdk}._vendor.httpx_aiohttp.transport")
    return module.AiohttpTransport(verify=_trusted_roots(), client=session)


async def _note_source(response: Any) -> None:
    """Finds aiohttp's own response before the SDK wraps it, and makes its socket safe to pause.

    There is no public way to it, and without it a stream only costs more to read.
    """
    with suppress(AttributeError):
        response.extensions["aiohttp"] = response.stream._stream._aiohttp_response
    if (socket := _socket_of(response)) and socket.get_extra_info("sslcontext"):
        # uvloop drops what a paused TLS layer holds when it sees the server close. With this limit
        # it reads no further while it holds anything.
        socket.set_read_buffer_limits(high=1)


def _socket_of(response: httpx2.Response) -> Any:
    """The open asyncio transport under a response. There is none once the body has ended."""
    connection = getattr(response.extensions.get("aiohttp"), "connection", None)
    socket = connection and connection.transport
    return socket if socket and not socket.is_closing() else None


def _body(response: httpx2.Response) -> AsyncGenerator[bytes]:
    """The body's bytes as they come. Only a compressed one goes through httpx2, to be decoded."""
    if not (source := response.extensions.get("aiohttp")):
        return response.aiter_bytes()
    chunks = _chunks(source.content)
    if "content-encoding" in response.headers:
        return httpx2.Response(200, headers=response.headers, content=chunks).aiter_bytes()
    return chunks


async def _chunks(content: aiohttp.StreamReader) -> AsyncGenerator[bytes]:
    """Yields all that arrived, and only then raises if the connection was cut."""
    try:
        while chunk := await content.readany():
            yield chunk
    except Exception:
        yield unread_bytes(content)
        raise


async def _read(
    chunks: AsyncIterator[bytes],
    parser: ReplyParser,
    deadline: asyncio.Timeout,
    seconds: float,
    pause: Callable[[], None],
) -> None:
    # Moving a timer is dear, so the deadline is set a little late and moved only that often.
    slack, clock = seconds / 10, asyncio.get_running_loop().time
    progress, move_at = 0, 0.0
    while True:
        try:
            chunk = await chunks.__anext__()
        except StopAsyncIteration:
            return
        except Exception as error:
            if parser.ended:
                return
            raise _as_failure(error) from None
        had_ended = parser.ended
        parser.feed(chunk)
        if parser.ended and not had_ended:
            progress, move_at = parser.progress, 0
            deadline.reschedule(clock() + _LINGER_SECONDS)
        elif progress != parser.progress:
            progress = parser.progress
            if (now := clock()) >= move_at:
                move_at = now + slack
                deadline.reschedule(move_at + seconds)
            if progress > _OPENING_CHARS and len(chunk) < _BACKLOG_BYTES and not had_ended:
                pause()


async def _raise_for_status(response: httpx2.Response) -> None:
    """Runs before the SDK sees the response, as the SDK would read an error of any size."""
    if response.is_success:
        return
    data = b""
    async with aclosing(response.aiter_bytes()) as chunks:
        async for chunk in chunks:
            data += chunk
            if len(data) > _MAX_ERROR_BYTES:
                break
    try:
        body = loads(data)
    except Failure:
        body = data.decode(errors="replace")
    raise classify(body, response.status_code, retry_after(response.headers))


def _first_cause(error: BaseException) -> BaseException:
    """The SDKs wrap every error, ours included, and the first cause says the most."""
    while not isinstance(error, Failure) and error.__cause__:
        error = error.__cause__
    return error


def _as_failure(error: BaseException) -> Failure:
    if isinstance(cause := _first_cause(error), Failure):
        return cause
    return Failure(FailureKind.UNAVAILABLE, f"connection failed: {type(cause).__name__}: {cause}")

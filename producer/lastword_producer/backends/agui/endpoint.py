"""Posts a run to an agent's URL, and hands on the events of its answer."""

import asyncio
from codecs import BOM_UTF8
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Protocol

import aiohttp

from lastword_producer.backends.builtin.providers.base import Failure, FailureKind, broken
from lastword_producer.backends.builtin.providers.loose import dumps, loads
from lastword_producer.backends.builtin.providers.parser import Splitter
from lastword_shared.codec import Json
from lastword_shared.platform.http import NEVER_SENT, proxy_for, retry_after
from lastword_shared.settings.agents import NamedAgent
from lastword_shared.tasks import in_background
from lastword_shared.telemetry import tracing
from .grammar import Grammar

MOST_EVENTS = 1_000_000
MOST_VALUES = 1_000_000
"""One event may have so many commas and opening brackets, since it is parsed in one step."""
_BUSY_SECONDS = 0.005  # After so long, a flood leaves time for leases and for other turns.
_CHUNKS_AHEAD = 32
_CONNECT_SECONDS = 10
_LINGER_SECONDS = 1  # After the run's end, a server may still report an error or save its work.
_ECHOES = 6  # One of LangGraph's events may hold the request's files this many times.
_KINDS = {
    **dict.fromkeys((400, 422), FailureKind.REJECTED),
    **dict.fromkeys((401, 402, 403, 407), FailureKind.DENIED),
    **dict.fromkeys((408, 409, 425), FailureKind.UNAVAILABLE),
    413: FailureKind.TOO_LONG,
    429: FailureKind.THROTTLED,
}


class NotTaken(Failure):
    """The request never left or was turned away, so the agent has surely not acted on it."""


class EventListener(Protocol):
    @property
    def has_ended(self) -> bool: ...

    @property
    def awaits_a_tool(self) -> bool: ...

    async def hear(self, event: Json) -> None: ...


class AgentEndpoint:
    """Build it inside the event loop."""

    def __init__(self, agent: NamedAgent, stall_seconds: float, event_bytes: int) -> None:
        self._url, self._proxy = agent.url or "", proxy_for(agent.url or "")
        self._stall_seconds, self._event_bytes = stall_seconds, event_bytes
        usual = {
            "User-Agent": "lastword",
            "Content-Type": "application/json",
            "Accept": "text/event-stream",
            "Accept-Encoding": "identity",  # Compression holds deltas back.
        }
        self._session = aiohttp.ClientSession(
            # A connection that is kept would outlive a redeployment, and fail the next run.
            connector=aiohttp.TCPConnector(limit=0, force_close=True),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers=usual | {n.title(): v.get_secret_value() for n, v in agent.headers.items()},
            timeout=aiohttp.ClientTimeout(total=None, connect=_CONNECT_SECONDS),
        )

    async def run(self, request: Json, listener: EventListener) -> None:
        """Returns once the run has ended, or raises a Failure. Cancelling this hangs up."""
        facts = {"gen_ai.operation.name": "invoke_agent"}
        with tracing.step("invoke_agent", "client", facts) as span:
            try:
                await self._post(request, listener)
            except Failure as failure:
                span.note({"lastword.fault": failure.kind.value})
                raise

    async def _post(self, request: Json, listener: EventListener) -> None:
        body, silence = dumps(request), asyncio.timeout(self._stall_seconds)
        failure = Failure(FailureKind.UNAVAILABLE, "the stream ended before its run did")
        # No redirect is followed, since the headers are for this server alone.
        post = partial(self._session.post, self._url, proxy=self._proxy, allow_redirects=False)
        try:
            async with silence, post(data=body, headers=tracing.headers()) as response:
                _check(response)
                splitter = Splitter(self._event_bytes + _ECHOES * len(body))
                async with _reading_ahead(response) as next_chunk:
                    count = await self._read(next_chunk, splitter, listener, silence)
                if not count and response.content_type != "text/event-stream":
                    detail = "the answer is not a stream of server-sent events"
                    raise Failure(FailureKind.NOT_FOUND, detail)
        except (aiohttp.ClientError, OSError) as error:
            # The error's own text may quote a URL with a token in it.
            detail = f"connection failed ({type(error).__name__})"
            if isinstance(error, NEVER_SENT):
                raise NotTaken(FailureKind.UNAVAILABLE, detail) from None
            failure = Failure(FailureKind.UNAVAILABLE, detail)
            if silence.expired():
                failure = Failure(FailureKind.STALLED, f"no progress for {self._stall_seconds:g} s")
        if not listener.has_ended:
            raise failure

    async def close(self) -> None:
        await self._session.close()

    async def _read(
        self,
        next_chunk: Callable[[], Awaitable[bytes]],
        splitter: Splitter,
        listener: EventListener,
        silence: asyncio.Timeout,
    ) -> int:
        """Returns the number of events that the stream had."""
        grammar, clock, count = Grammar(), asyncio.get_running_loop().time, 0
        is_over = False
        while not is_over:
            chunk = await next_chunk()
            is_over, chunk = not chunk, chunk if count else chunk.removeprefix(BOM_UTF8)
            frames = _last_frames(splitter) if is_over else splitter.feed(chunk)
            if (count := count + len(frames)) > MOST_EVENTS:
                raise broken(f"the stream has over {MOST_EVENTS:,} events")
            # An outage of Redis may hold the listener up, and that is no fault of the agent's.
            deadline, has_progressed, began = silence.when(), listener.awaits_a_tool, clock()
            silence.reschedule(None)
            for frame in frames:
                for event in _events_in(frame, grammar):
                    has_progressed = has_progressed or event.get("delta") != ""
                    await listener.hear(event)
                if clock() - began > _BUSY_SECONDS:
                    await asyncio.sleep(0)
                    began = clock()
            seconds = _LINGER_SECONDS if listener.has_ended else self._stall_seconds
            silence.reschedule(clock() + seconds if has_progressed else deadline)
            await asyncio.sleep(0)
        return count


@asynccontextmanager
async def _reading_ahead(
    response: aiohttp.ClientResponse,
) -> AsyncIterator[Callable[[], Awaitable[bytes]]]:
    """Takes the body in while the listener is busy. aiohttp drops what is unread when a connection
    is cut, and a tool's result that is lost so would make that tool run again."""
    chunks: asyncio.Queue[bytes | Exception] = asyncio.Queue(_CHUNKS_AHEAD)

    async def fill() -> None:
        try:
            async for chunk in response.content.iter_any():
                await chunks.put(chunk)
            await chunks.put(b"")
        except Exception as error:
            await chunks.put(error)

    async def next_chunk() -> bytes:
        if isinstance(chunk := await chunks.get(), Exception):
            raise chunk
        return chunk

    async with in_background(fill()):
        yield next_chunk


def _check(response: aiohttp.ClientResponse) -> None:
    """The body of an error is not read, since it may quote the conversation."""
    if (status := response.status) >= 300:
        usual = FailureKind.UNAVAILABLE if status >= 500 else FailureKind.NOT_FOUND
        # A conflict may be with this very run, and a gateway may have passed the request on.
        may_have_run = status in (302, 303, 409) or (status >= 500 and status != 503)
        failure = Failure if may_have_run else NotTaken
        raise failure(_KINDS.get(status, usual), f"HTTP {status}", retry_after(response.headers))


def _events_in(frame: bytes, grammar: Grammar) -> Iterator[Json]:
    if frame.strip() not in (b"", b"[DONE]"):
        yield from grammar.read(_parsed(frame))


def _parsed(frame: bytes) -> object:
    if len(frame) > MOST_VALUES and sum(map(frame.count, (b",", b"[", b"{"))) > MOST_VALUES:
        raise broken(f"an event has over {MOST_VALUES:,} values")
    return loads(frame)


def _last_frames(splitter: Splitter) -> list[bytes]:
    """A server may leave out the last blank line. But half an event means that it was cut off."""
    frames = splitter.finish()
    try:
        return [frame for frame in frames if _parsed(frame)]
    except Failure:
        return []

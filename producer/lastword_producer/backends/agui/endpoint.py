"""The calls to an agent's URL: starting a run and handing on its events, and, where the agent takes
part in the extension of docs/long-jobs.md, rejoining, steering and stopping that run."""

import asyncio
from codecs import BOM_UTF8
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from typing import Protocol
from urllib.parse import quote

import aiohttp

from lastword_producer.backends.failures import Failure, FailureKind, broken
from lastword_producer.backends.loose import dumps, loads
from lastword_producer.backends.sse import Splitter
from lastword_shared.codec import Json
from lastword_shared.platform.http import NEVER_SENT, cause_of, connector, proxy_for, retry_after
from lastword_shared.settings.agents import NamedAgent
from lastword_shared.settings.guard import Guard
from lastword_shared.settings.schema import AgentSettings
from lastword_shared.tasks import in_background
from lastword_shared.telemetry import tracing
from .grammar import Grammar

RUN_HEADER, AFTER_HEADER = "Lastword-Run", "Lastword-After"
MOST_EVENTS = 1_000_000
"""So many may come between two tool results."""
MOST_VALUES = 1_000_000
"""One event may have so many commas and opening brackets, since it is parsed in one step."""
_BUSY_SECONDS = 0.005  # After so long, a flood leaves time for leases and for other turns.
_CHUNKS_AHEAD = 32
_CONNECT_SECONDS = 10
_CALL_SECONDS = 10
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


class RunLost(Exception):
    """The agent says that it cannot give a run's events again."""

    def __init__(self, may_start_again: bool) -> None:
        self.may_start_again = may_start_again


class EventListener(Protocol):
    async def opened(self, can_rejoin: bool) -> None: ...

    @property
    def has_ended(self) -> bool: ...

    @property
    def awaits_a_tool(self) -> bool: ...

    async def hear(self, event: Json) -> None: ...


class AgentEndpoint:
    """Build it inside the event loop."""

    def __init__(
        self,
        agent: NamedAgent,
        patience: AgentSettings,
        event_bytes: int,
        guard: Guard | None = None,
    ) -> None:
        self.has_offered_to_rejoin = False
        self._url, self._proxy = agent.url or "", proxy_for(agent.url or "", guard)
        self._stall_seconds, self._tool_seconds = patience.stall_seconds, patience.tool_seconds
        self._event_bytes = event_bytes
        usual = {
            "User-Agent": "lastword",
            "Content-Type": "application/json",
            "Accept": "text/event-stream",
            "Accept-Encoding": "identity",  # Compression holds deltas back.
        }
        self._session = aiohttp.ClientSession(
            # A connection that is kept would outlive a redeployment, and fail the next run.
            connector=connector(guard, force_close=True),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers=usual | {n.title(): v.get_secret_value() for n, v in agent.headers.items()},
            timeout=aiohttp.ClientTimeout(total=None, connect=_CONNECT_SECONDS),
        )

    async def run(self, request: Json, listener: EventListener) -> None:
        """Returns once the run has ended, or raises a Failure. Cancelling this hangs up."""
        await self._follow(request["runId"], listener, dumps(request))

    async def rejoin(self, run: str, after: str, listener: EventListener) -> None:
        """As `run`, from the tool result with the id `after`. It may also raise `RunLost`."""
        await self._follow(run, listener, after=after)

    async def steer(self, run: str, message: Json) -> bool:
        """Tells whether the agent has taken the message."""
        return await self._tell("PATCH", run, dumps(message)) == 202

    async def stop(self, run: str) -> bool:
        """Tells whether the run is surely over."""
        return await self._tell("DELETE", run) in (200, 202, 204, 404, 410)

    async def _tell(self, method: str, run: str, body: bytes | None = None) -> int | None:
        """Returns the status, if the answer is the agent's own and not a gateway's."""
        try:
            async with asyncio.timeout(_CALL_SECONDS), self._call(method, run, body) as response:
                return response.status if response.headers.get(RUN_HEADER) == run else None
        except (aiohttp.ClientError, OSError):
            return None

    def _call(
        self, method: str, run: str, body: bytes | None, after: str = ""
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        """No redirect is followed, since the headers are for this server alone."""
        headers = {**tracing.headers(), RUN_HEADER: run}
        if after:
            headers[AFTER_HEADER] = quote(after, safe="", errors="replace")
        return self._session.request(
            method, self._url, data=body, headers=headers, proxy=self._proxy, allow_redirects=False
        )

    async def _follow(
        self, run: str, listener: EventListener, body: bytes | None = None, after: str = ""
    ) -> None:
        facts = {"gen_ai.operation.name": "invoke_agent"}
        with tracing.step("invoke_agent", "client", facts) as span:
            try:
                await self._stream(run, listener, body, after)
            except Failure as failure:
                span.note({"lastword.fault": failure.kind.value})
                raise

    async def _stream(
        self, run: str, listener: EventListener, body: bytes | None, after: str
    ) -> None:
        silence, patience = asyncio.timeout(self._stall_seconds), self._stall_seconds
        failure = Failure(FailureKind.UNAVAILABLE, "the stream ended before its run did")
        try:
            async with silence, self._call("POST" if body else "GET", run, body, after) as response:
                can_rejoin = response.headers.get(RUN_HEADER) == run
                self.has_offered_to_rejoin |= can_rejoin
                _check(response, can_rejoin, is_rejoining=not body)
                splitter = Splitter(self._event_bytes + _ECHOES * len(body or b""))
                async with _reading_ahead(response) as next_chunk:
                    silence.reschedule(None)
                    await listener.opened(can_rejoin)
                    # A server that can be rejoined keeps its stream alive, also during a tool.
                    patience = self._stall_seconds if can_rejoin else self._tool_seconds
                    reader = _Reader(listener, silence, self._stall_seconds, patience)
                    count = await reader.read(next_chunk, splitter, Grammar(midway=bool(after)))
                if not count and response.content_type != "text/event-stream":
                    detail = "the answer is not a stream of server-sent events"
                    raise Failure(FailureKind.NOT_FOUND, detail)
        except (aiohttp.ClientError, OSError) as error:
            detail = f"connection failed ({cause_of(error)})"
            if isinstance(error, NEVER_SENT):
                raise NotTaken(FailureKind.UNAVAILABLE, detail) from None
            failure = Failure(FailureKind.UNAVAILABLE, detail)
            if silence.expired():
                seconds = patience if listener.awaits_a_tool else self._stall_seconds
                failure = Failure(FailureKind.STALLED, f"no progress for {seconds:g} s")
        if not listener.has_ended:
            raise failure

    async def close(self) -> None:
        await self._session.close()


@dataclass(frozen=True)
class _Reader:
    """Hands a stream's events to its listener, and puts off the timeout while they come."""

    listener: EventListener
    silence: asyncio.Timeout
    stall_seconds: float
    tool_seconds: float

    async def read(
        self, next_chunk: Callable[[], Awaitable[bytes]], splitter: Splitter, grammar: Grammar
    ) -> int:
        """Returns the number of events that the stream had."""
        listener, silence, clock = self.listener, self.silence, asyncio.get_running_loop().time
        count = at_last_result = 0
        is_over = False
        silence.reschedule(clock() + self.stall_seconds)
        while not is_over:
            chunk = await next_chunk()
            is_over, chunk = not chunk, chunk if count else chunk.removeprefix(BOM_UTF8)
            frames = _last_frames(splitter) if is_over else splitter.feed(chunk)
            if (count := count + len(frames)) - at_last_result > MOST_EVENTS:
                raise broken(f"the stream has over {MOST_EVENTS:,} events with no tool result")
            # An outage of Redis may hold the listener up, and that is no fault of the agent's.
            deadline, has_progressed, began = silence.when(), listener.awaits_a_tool, clock()
            silence.reschedule(None)
            for frame in frames:
                for event in _events_in(frame, grammar):
                    has_progressed = has_progressed or event.get("delta") != ""
                    if event["type"] == "TOOL_CALL_RESULT":
                        at_last_result = count
                    await listener.hear(event)
                if clock() - began > _BUSY_SECONDS:
                    await asyncio.sleep(0)
                    began = clock()
            silence.reschedule(clock() + self._patience() if has_progressed else deadline)
            await asyncio.sleep(0)
        return count

    def _patience(self) -> float:
        if self.listener.has_ended:
            return _LINGER_SECONDS
        return self.tool_seconds if self.listener.awaits_a_tool else self.stall_seconds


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


def _check(response: aiohttp.ClientResponse, takes_part: bool, is_rejoining: bool) -> None:
    """The body of an error is not read, since it may quote the conversation."""
    status = response.status
    if is_rejoining and takes_part and status in (404, 410):
        raise RunLost(may_start_again=status == 404)
    if is_rejoining and not takes_part:  # It may be from a gateway, so it says nothing of the run.
        raise Failure(FailureKind.UNAVAILABLE, f"HTTP {status} without the header {RUN_HEADER}")
    if status >= 300:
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

"""Reads a caller's stream, whatever its shape, and sees that it is closed."""

import asyncio
import contextvars
import inspect
import logging
import queue
import threading
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack, suppress
from typing import Any, Protocol, Self, runtime_checkable

from lastword_client.values import UnreadableStream
from .frameworks import agent_run_events

log = logging.getLogger(__name__)


@runtime_checkable
class AgentRun(Protocol):
    """What the OpenAI Agents SDK's `Runner.run_streamed` returns."""

    def stream_events(self) -> AsyncIterable[object]: ...
    def cancel(self) -> None: ...


_Items = AsyncIterable[object] | Iterable[object]
Stream = (
    str
    | _Items
    | AgentRun
    | AbstractAsyncContextManager[_Items]
    | AbstractContextManager[_Items]
    | Awaitable[_Items | str]
)
"""Text, or what gives strings or an SDK's events: at once, once awaited or once entered."""

_SHAPES = (AsyncIterable, Iterable, AbstractAsyncContextManager, AbstractContextManager, Awaitable)
_LOOKALIKES = (bytes, bytearray, Mapping)

END = object()
CLOSE_SECONDS = 0.25
"""How long to wait for a blocking stream to close. One that is in a read closes after that."""


class Source:
    """Nothing is requested or read before the first `next()`."""

    def __init__(self, stream: Stream) -> None:
        self._exits = AsyncExitStack()
        if isinstance(stream, AgentRun):
            self._exits.callback(stream.cancel)
            stream = agent_run_events(stream)
        self.stream: Any = _checked(stream)
        self._read: Callable[[], Awaitable[object]] | None = None
        self._exhausted = False
        self._thread = _Thread()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        try:
            async with self._exits:
                if not self._exhausted:
                    await self._close(self.stream)
        except Exception as failure:  # it must not hide how the turn ended
            log.warning("closing a stream raised %s", type(failure).__name__)
        finally:
            self._thread.end()

    async def next(self) -> object:
        """The next item, or `END`."""
        self._read = self._read or await self._open()
        item = await self._read()
        self._exhausted = item is END
        return item

    async def _open(self) -> Callable[[], Awaitable[object]]:
        if not isinstance(self.stream, AsyncIterable | Iterable):
            self.stream = _checked(await self._enter(self.stream))
        if isinstance(self.stream, str):
            self.stream = _once(self.stream)
        if isinstance(self.stream, AsyncIterable):
            items = aiter(self.stream)
            if inspect.isasyncgen(items):
                self._exits.push_async_callback(items.aclose)
            return lambda: anext(items, END)
        blocking = await self._thread.run(iter, self.stream)
        return lambda: self._thread.run(next, blocking, END)

    async def _enter(self, opener: Any) -> object:
        if isinstance(opener, AbstractAsyncContextManager):
            return await self._exits.enter_async_context(opener)
        if isinstance(opener, AbstractContextManager):
            self._exits.push_async_callback(self._thread.tidy, opener.__exit__, None, None, None)
            return await self._thread.run(opener.__enter__)
        return await opener

    async def _close(self, stream: Any) -> None:
        close = getattr(stream, "aclose", None) or getattr(stream, "close", None)
        if close and not isinstance(stream, AsyncIterable) and isinstance(stream, Iterable):
            await self._thread.tidy(close)
        elif close and inspect.isawaitable(closing := close()):
            await closing
        elif isinstance(stream, AbstractAsyncContextManager):
            # An SDK's `.stream()` that was never entered holds its request as a coroutine.
            for request in filter(inspect.iscoroutine, getattr(stream, "__dict__", {}).values()):
                if inspect.getcoroutinestate(request) == inspect.CORO_CREATED:
                    request.close()


def _checked(stream: object) -> object:
    is_record = isinstance(stream, _LOOKALIKES) or hasattr(stream, "model_dump")
    if is_record or not isinstance(stream, _SHAPES):
        raise UnreadableStream(
            f"cannot deliver a {type(stream).__name__}: give a string, an iterable of strings, or "
            "the stream of a model or an agent, such as pydantic-ai's run_stream_events()"
        )
    return stream


async def _once(text: str) -> AsyncIterable[str]:
    yield text


class _Thread:
    """Runs a blocking stream's calls in order. Unlike an executor's, a read that never returns
    holds up neither other streams nor the program's exit."""

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]
        self._calls = queue.SimpleQueue()
        context = contextvars.copy_context()
        self._thread = threading.Thread(target=context.run, args=(self._work,), daemon=True)

    def run(self, function: Callable[..., Any], *arguments: Any) -> asyncio.Future[Any]:
        if self._thread.ident is None:
            self._thread.start()
        result: Future[Any] = Future()
        result.set_running_or_notify_cancel()  # so it runs even if nobody waits any more
        self._calls.put((result, lambda: function(*arguments)))
        return asyncio.wrap_future(result)

    async def tidy(self, function: Callable[..., Any], *arguments: Any) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(CLOSE_SECONDS):
                await self.run(function, *arguments)

    def end(self) -> None:
        self._calls.put(None)

    def _work(self) -> None:
        for result, call in iter(self._calls.get, None):
            try:
                result.set_result(call())
            except BaseException as error:
                result.set_exception(error)

"""The blocking client. It runs the asynchronous one in a thread, so that text goes out and the
turn stays alive while the caller works."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, tzinfo
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from .client import AsyncClient
from .http import DEFAULT_URL
from .offers import Mentions
from .transport import Transport
from .values import Approval, Decision, Event, Final, Prompt
from .writing import AsyncTurn, AsyncTurnWriter

T = TypeVar("T")
U = TypeVar("U")
P = ParamSpec("P")


def _blocking(
    method: Callable[Concatenate[Any, P], Awaitable[T]],
) -> Callable[Concatenate[Any, P], T]:
    """Makes a blocking method of one of the object in `self._async`."""
    return _blocking_as(lambda result: result, method)


def _blocking_as(
    wrap: Callable[[T], U], method: Callable[Concatenate[Any, P], Awaitable[T]]
) -> Callable[Concatenate[Any, P], U]:
    @wraps(method)
    def call(self: Any, /, *arguments: P.args, **options: P.kwargs) -> U:
        return wrap(_wait(method(self._async, *arguments, **options)))

    return call


class Turn:
    def __init__(self, turn: AsyncTurn[Final]) -> None:
        self._async, self.id, self.chat = turn, turn.id, turn.chat

    delivered = _blocking(AsyncTurn[Final].delivered)
    stop = _blocking(AsyncTurn[Final].stop)


class TurnWriter(Turn):
    _async: AsyncTurnWriter[Final]

    @property
    def repeated(self) -> bool:
        return self._async.repeated

    @property
    def stopped(self) -> bool:
        return self._async.stopped

    @property
    def approvals(self) -> list[Approval]:
        return self._async.approvals

    delivered = _blocking(AsyncTurnWriter[Final].delivered)
    text = _blocking(AsyncTurnWriter[Final].text)
    reasoning = _blocking(AsyncTurnWriter[Final].reasoning)
    tool = _blocking(AsyncTurnWriter[Final].tool)
    file = _blocking(AsyncTurnWriter[Final].file)
    add_offers = _blocking(AsyncTurnWriter[Final].add_offers)
    stream = _blocking(AsyncTurnWriter[Final].stream)
    segment = _blocking(AsyncTurnWriter[Final].segment)
    reset = _blocking(AsyncTurnWriter[Final].reset)


class Client:
    """Its methods are those of `AsyncClient`. One serves any number of threads."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        token: str | None = None,
        *,
        retry_seconds: float = 30,
        transport: Transport[Final, Event, Prompt, Decision] | None = None,
    ) -> None:
        self._open = partial(
            AsyncClient, url, token, retry_seconds=retry_seconds, transport=transport
        )
        self._by_process = {os.getpid(): self._open()}

    @property
    def _async(self) -> AsyncClient:
        """This process's client. A task queue forks workers, which must not share connections."""
        process = os.getpid()
        return self._by_process.get(process) or self._by_process.setdefault(process, self._open())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    deliver = _blocking_as(TurnWriter, AsyncClient.deliver)
    ask = _blocking_as(Turn, AsyncClient.ask)
    scheduled = _blocking(AsyncClient.scheduled)
    cancel = _blocking(AsyncClient.cancel)
    pause = _blocking(AsyncClient.pause)
    resume = _blocking(AsyncClient.resume)
    offer = _blocking(AsyncClient.offer)
    decision = _blocking(AsyncClient.decision)
    prompts = _blocking(AsyncClient.prompts)
    decide = _blocking(AsyncClient.decide)
    close = _blocking(AsyncClient.close)

    @contextmanager
    def turn(
        self,
        chat: str,
        *,
        key: str | None = None,
        at: datetime | str | None = None,
        cron: str | None = None,
        time_zone: tzinfo | str | None = None,
        owner: str | None = None,
        resume: bool = False,
        remember: bool = True,
        author: str | None = None,
        mentions: Mentions = (),
    ) -> Iterator[TurnWriter]:
        block = self._async.turn(
            chat,
            key=key,
            at=at,
            cron=cron,
            time_zone=time_zone,
            owner=owner,
            resume=resume,
            remember=remember,
            author=author,
            mentions=mentions,
        )
        turn = _wait(block.__aenter__())
        try:
            yield TurnWriter(turn)
        except BaseException:
            # The caller's own error stays in this thread, since a SystemExit would end the loop.
            _wait(block.__aexit__(InterruptedError, InterruptedError(), None))
            raise
        _wait(block.__aexit__(None, None, None))

    def follow(self, chat: str, *, after: str | None = None) -> Iterator[Event]:
        events = self._async.follow(chat, after=after)  # The loop closes it once it is dropped.

        async def following() -> Event:
            return await anext(events)

        while True:
            yield _wait(following())


def _wait(work: Awaitable[T]) -> T:
    async def run() -> T:
        return await work

    result = asyncio.run_coroutine_threadsafe(run(), _loop())
    try:
        return result.result()
    finally:
        result.cancel()  # after Ctrl-C, or a task's time limit


_LOOPS: dict[int, asyncio.AbstractEventLoop] = {}


def _loop() -> asyncio.AbstractEventLoop:
    """A thread does not survive a fork, so each process starts its own. It takes no lock, which a
    fork could copy while it is held."""
    process = os.getpid()
    if process not in _LOOPS:
        loop = asyncio.new_event_loop()
        if _LOOPS.setdefault(process, loop) is loop:
            threading.Thread(target=_run, args=(loop,), name="lastword", daemon=True).start()
        else:
            loop.close()
    return _LOOPS[process]


def _run(loop: asyncio.AbstractEventLoop) -> None:
    """asyncio leaves its loop when a task raises one of these, as a caller's stream may. The loop
    must go on, to hand the error to that caller and to serve the others."""
    while True:
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()

"""The blocking client. It runs the asynchronous one in a thread, so that text goes out and the
turn stays alive while the caller works."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from typing import Self, TypeVar

import httpx2

from lastword_client.client import AsyncClient
from lastword_client.prompts import DAY_SECONDS, Choices, Decision, Prompt
from lastword_client.server import DEFAULT_URL
from lastword_client.streams import Stream
from lastword_client.turn import AsyncTurn, AsyncTurnWriter
from lastword_client.values import Approval, Event, File, Final, Scheduled, ToolState

T = TypeVar("T")


class Turn:
    """Its methods are those of `AsyncTurn`."""

    def __init__(self, turn: AsyncTurn) -> None:
        self._turn, self.id, self.chat = turn, turn.id, turn.chat

    def delivered(self, timeout: float | None = None) -> Final:
        return _wait(self._turn.delivered(timeout))

    def stop(self) -> bool:
        return _wait(self._turn.stop())


class TurnWriter(Turn):
    """Its methods are those of `AsyncTurnWriter`."""

    _turn: AsyncTurnWriter

    @property
    def repeated(self) -> bool:
        return self._turn.repeated

    @property
    def stopped(self) -> bool:
        return self._turn.stopped

    @property
    def approvals(self) -> list[Approval]:
        return self._turn.approvals

    def text(self, delta: str) -> None:
        _wait(self._turn.text(delta))

    def reasoning(self, delta: str) -> None:
        _wait(self._turn.reasoning(delta))

    def tool(self, name: str, state: ToolState = "running", *, call: str = "") -> None:
        _wait(self._turn.tool(name, state, call=call))

    def file(self, file: File) -> None:
        _wait(self._turn.file(file))

    def stream(self, stream: Stream) -> None:
        _wait(self._turn.stream(stream))

    def segment(self) -> None:
        _wait(self._turn.segment())

    def reset(self) -> None:
        _wait(self._turn.reset())


class Client:
    """Its methods are those of `AsyncClient`. One serves any number of threads."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        token: str | None = None,
        *,
        retry_seconds: float = 30,
        transport: httpx2.AsyncBaseTransport | None = None,
    ) -> None:
        self._open = partial(
            AsyncClient, url, token, retry_seconds=retry_seconds, transport=transport
        )
        self._by_process = {os.getpid(): self._open()}

    @property
    def _client(self) -> AsyncClient:
        """A task queue forks its workers, which must not share the parent's connections."""
        return self._by_process.get(os.getpid()) or self._by_process.setdefault(
            os.getpid(), self._open()
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        _wait(self._client.close())

    def deliver(
        self,
        chat: str,
        stream: Stream,
        *,
        key: str | None = None,
        at: datetime | str | None = None,
        resume: bool = False,
        remember: bool = True,
    ) -> TurnWriter:
        return TurnWriter(
            _wait(
                self._client.deliver(chat, stream, key=key, at=at, resume=resume, remember=remember)
            )
        )

    @contextmanager
    def turn(
        self,
        chat: str,
        *,
        key: str | None = None,
        at: datetime | str | None = None,
        resume: bool = False,
        remember: bool = True,
    ) -> Iterator[TurnWriter]:
        block = self._client.turn(chat, key=key, at=at, resume=resume, remember=remember)
        turn = _wait(block.__aenter__())
        try:
            yield TurnWriter(turn)
        except BaseException:
            # The caller's own error stays in this thread, since a SystemExit would end the loop.
            _wait(block.__aexit__(InterruptedError, InterruptedError(), None))
            raise
        _wait(block.__aexit__(None, None, None))

    def ask(
        self, chat: str, text: str, *, key: str | None = None, at: datetime | str | None = None
    ) -> Turn:
        return Turn(_wait(self._client.ask(chat, text, key=key, at=at)))

    def scheduled(self, chat: str | None = None, *, limit: int = 100) -> list[Scheduled]:
        return _wait(self._client.scheduled(chat, limit=limit))

    def cancel(self, turn: str) -> bool:
        return _wait(self._client.cancel(turn))

    def offer(
        self,
        chat: str,
        text: str,
        choices: Choices = (),
        *,
        detail: str = "",
        takes_text: bool = False,
        approvers: Sequence[str] = (),
        expires_in: float = DAY_SECONDS,
        key: str | None = None,
    ) -> Prompt:
        offering = self._client.offer(
            chat,
            text,
            choices,
            detail=detail,
            takes_text=takes_text,
            approvers=approvers,
            expires_in=expires_in,
            key=key,
        )
        return _wait(offering)

    def decision(self, prompt: str, timeout: float | None = None) -> Decision:
        return _wait(self._client.decision(prompt, timeout))

    def prompts(self, chat: str | None = None, *, limit: int = 100) -> list[Prompt]:
        return _wait(self._client.prompts(chat, limit=limit))

    def decide(
        self, prompt: str, choice: str = "", *, text: str = "", cancel: bool = False, by: str = ""
    ) -> bool:
        return _wait(self._client.decide(prompt, choice, text=text, cancel=cancel, by=by))

    def follow(self, chat: str, *, after: str | None = None) -> Iterator[Event]:
        """The event loop closes the asynchronous generator once this one is dropped."""
        events = self._client.follow(chat, after=after)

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

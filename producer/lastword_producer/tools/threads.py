"""Runs a blocking function off the event loop."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

MAX_ABANDONED = 32


class Stuck(Exception):
    """Too many earlier calls of this function have never returned."""


class Threads:
    """Gives each call of one function a daemon thread.

    Python cannot stop a thread. In a pool, hung calls would fill it and starve the other turns,
    and the process would wait for them at its exit.
    """

    def __init__(self) -> None:
        self._abandoned: list[threading.Thread] = []

    async def run(self, function: Callable[[], Any]) -> Any:
        self._abandoned = [thread for thread in self._abandoned if thread.is_alive()]
        if len(self._abandoned) >= MAX_ABANDONED:
            raise Stuck(f"{len(self._abandoned)} earlier calls of this tool still hang")
        outcome: Future[Any] = Future()
        outcome.set_running_or_notify_cancel()

        def work() -> None:
            try:
                outcome.set_result(function())
            except StopIteration:  # a future refuses to carry this one
                outcome.set_exception(RuntimeError("the tool raised StopIteration"))
            except BaseException as error:
                outcome.set_exception(error)

        thread = threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True)
        thread.start()
        try:
            return await asyncio.wrap_future(outcome)
        except asyncio.CancelledError:
            self._abandoned.append(thread)
            raise

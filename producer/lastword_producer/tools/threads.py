"""Runs a blocking function off the event loop."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from lastword_producer.running_call import current_question

MAX_ABANDONED = 32
MAX_FOR_A_PERSON = 4
"""Or one person who kept stopping a slow tool would turn it off for everyone."""


class Stuck(Exception):
    """Too many earlier calls of this function have never returned."""


class Threads:
    """Gives each call of one function a daemon thread.

    Python cannot stop a thread. In a pool, hung calls would fill it and starve the other turns,
    and the process would wait for them at its exit.
    """

    def __init__(self) -> None:
        self._abandoned: dict[threading.Thread, str] = {}
        """Each has the account and the id of the person for whom it was called, if any."""

    async def run(self, function: Callable[[], Any]) -> Any:
        self._abandoned = {t: person for t, person in self._abandoned.items() if t.is_alive()}
        if len(self._abandoned) >= MAX_ABANDONED:
            raise Stuck(f"{len(self._abandoned)} earlier calls of this tool still hang")
        asked = current_question()
        person = (
            f"{asked.chat.partition(':')[0]}:{asked.sender.id}" if asked and asked.sender.id else ""
        )
        if person and [*self._abandoned.values()].count(person) >= MAX_FOR_A_PERSON:
            raise Stuck(f"{MAX_FOR_A_PERSON} earlier calls of this tool for this person still hang")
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
            self._abandoned[thread] = person
            raise

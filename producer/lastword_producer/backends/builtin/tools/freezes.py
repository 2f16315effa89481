"""Breaks off an async tool that has blocked the event loop for longer than any tool may run.

No timeout on a blocked loop can fire, so such a tool would freeze each agent that it came to for
good. A thread notices it, and a signal raises an exception in the tool's own code.
"""

import asyncio
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .context import RUNNING_CALL

CHECK_SECONDS = 1

_SIGNAL = signal.SIGURG  # Nothing else uses it, and it is ignored where it has no handler.


class ToolBlocked(BaseException):
    """It is no `Exception`, so that a tool's own loop of retries does not swallow it."""


@contextmanager
def guarding_against_freezes(seconds: float) -> Iterator[None]:
    """Guards the running loop. Only the main thread takes signals, so any other goes unguarded."""
    done = threading.Event()
    if threading.current_thread() is threading.main_thread():
        signal.signal(_SIGNAL, _break_off_tool)
        arguments = asyncio.get_running_loop(), threading.get_ident(), seconds, done
        threading.Thread(target=_watch, args=arguments, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _watch(
    loop: asyncio.AbstractEventLoop, thread: int, seconds: float, done: threading.Event
) -> None:
    while not done.wait(CHECK_SECONDS):
        came_round = threading.Event()
        loop.call_soon_threadsafe(came_round.set)
        if not (came_round.wait(seconds) or done.is_set()):
            signal.pthread_kill(thread, _SIGNAL)


def _break_off_tool(*_: object) -> None:
    # A handler runs in the context of the code that it interrupts, and only a tool's has a call.
    if RUNNING_CALL.get():
        raise ToolBlocked("the tool blocked its process for too long, and was broken off")

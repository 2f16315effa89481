"""The clock that all rooms read. It is the system's, unless another is passed to `using`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol


class Clock(Protocol):
    def time(self) -> float: ...

    def monotonic(self) -> float: ...


_CLOCK = ContextVar[Clock]("clock", default=time)


def now() -> float:
    """The time in Unix seconds. Leases and deadlines that are stored go by the clock of Redis."""
    return _CLOCK.get().time()


def monotonic() -> float:
    return _CLOCK.get().monotonic()


@contextmanager
def using(clock: Clock) -> Iterator[Clock]:
    """Gives this clock to all that runs in the block, and to each task that it starts."""
    token = _CLOCK.set(clock)
    try:
        yield clock

    finally:
        _CLOCK.reset(token)

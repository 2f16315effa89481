"""Two ways to wait out an outage of Redis: a worker's, and that of a caller who wants an answer."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from lastword_shared.errors import Unavailable

T = TypeVar("T")

SHORT_OUTAGE_SECONDS = 4


async def patiently(action: Callable[[], Awaitable[T]]) -> T:
    """Repeats an action that is safe to repeat until Redis is there to take it."""
    while True:
        try:
            return await action()
        except Unavailable:
            await asyncio.sleep(0.25)


async def briefly(action: Callable[[], Awaitable[T]]) -> T:
    """Repeats an action that is safe to repeat through a short outage, and no longer."""
    give_up_at = None
    while True:
        try:
            return await action()
        except Unavailable:
            # Counted from the first failure, which may itself have taken a socket's timeout.
            give_up_at = give_up_at or time.monotonic() + SHORT_OUTAGE_SECONDS
            if time.monotonic() > give_up_at:
                raise
        await asyncio.sleep(0.1)

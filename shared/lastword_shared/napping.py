"""Lets a busy process take its network events in batches.

Waking for each token costs several times what handling it does, in system calls and cold caches.
So a process that carries many streams blocks for a few milliseconds at a time, and then handles
all that came meanwhile, as a network card coalesces interrupts. A quiet one never does.
"""

import asyncio
import time
from collections.abc import Callable

BUSY_STREAMS = 50
NAP_SECONDS_PER_STREAM = 0.0001
LONGEST_NAP_SECONDS = 0.02
AWAKE_SECONDS = 0.003
"""Enough for a round trip to Redis, so that a chain of steps does not wait at each."""


async def nap_while_busy(streams: Callable[[], int]) -> None:
    while True:
        if (count := streams()) < BUSY_STREAMS:
            await asyncio.sleep(0.5)
            continue
        used = time.process_time()
        await asyncio.sleep(AWAKE_SECONDS)
        # Time at work gathers events too, so a process with no time to spare does not nap.
        nap = min(count * NAP_SECONDS_PER_STREAM, LONGEST_NAP_SECONDS) - (
            time.process_time() - used
        )
        time.sleep(max(nap, 0))  # noqa: ASYNC251

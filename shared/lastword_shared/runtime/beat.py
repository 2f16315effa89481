"""Lets the many streams of a busy process wake together.

Waking costs several times what one delta or one preview does, in system calls and cold caches, and
commands that are issued together share a round trip to Redis. So in a busy process the middle of
an answer moves on a common beat. Its first words do not, nor does anything in a quiet process.
"""

import time

_BEATS = ((110, 1 / 3), (24, 0.08))
"""From so many streams, a beat of so many seconds."""


def beat_for(streams: int) -> float:
    """It is 0 for a quiet process."""
    return next((beat for least, beat in _BEATS if streams >= least), 0)


def on_the_beat(seconds: float, streams: int, offset: float = 0) -> float:
    """A wait of `seconds`, drawn out to end `offset` after a beat if there are many streams."""
    beat = beat_for(streams)
    return seconds + (offset - time.monotonic() - seconds) % beat if beat else seconds

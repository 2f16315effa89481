"""Which histories are played. Each has a number, and its seed decides all that happens in it."""

import math
import os
import random
from contextlib import contextmanager

import pytest

HISTORIES = int(os.environ.get("HISTORIES", 300))


def in_batches(share, plus=0, size=100):
    """Gives a test the `numbers` of this share of HISTORIES, or only the one in HISTORY.

    A test plays at most `size` of them, so that a long search spreads over all workers.
    """
    if only := os.environ.get("HISTORY"):
        numbers = range(int(only), int(only) + 1)
    else:
        numbers = range(math.ceil(round(HISTORIES * share, 6)) + plus)
    batches = [numbers[start : start + size] for start in range(0, len(numbers), size)]
    return pytest.mark.parametrize("numbers", batches, ids=lambda each: f"{each[0]}..{each[-1]}")


@contextmanager
def seeded(seed):
    random.seed(seed)  # The product draws its jitter from this.
    try:
        yield
    except Exception as error:
        error.add_note(f"The seed is {seed!r}. Put its number in HISTORY to play it alone.")
        raise
    finally:
        random.seed()

"""A clock that a test can move."""

import time


class MovableClock:
    """It runs with the system's, so that sockets and timers work, unless it is stopped."""

    def __init__(self):
        self._ahead, self._stopped_at = 0, None

    def time(self):
        return (self._stopped_at or time.time()) + self._ahead

    def monotonic(self):
        return (self._stopped_at or time.monotonic()) + self._ahead

    def advance(self, seconds):
        self._ahead += seconds

    def stop_at(self, moment):
        self._stopped_at = moment

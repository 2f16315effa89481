"""Patience with a platform that a source cannot reach."""

import asyncio
import logging
import random

log = logging.getLogger(__name__)

FIRST_SECONDS = 0.25


class Backoff:
    """Pauses that double after each failure. Each kind of trouble is logged once while it lasts."""

    def __init__(self, subject: str, longest: float = 4) -> None:
        """`subject` starts each line of the log, as in `telegram: getUpdates`."""
        self._subject, self._longest = subject, longest
        self._pause = FIRST_SECONDS
        self._troubles: set[str] = set()

    async def failed(self, trouble: str = "", at_least: float = 0) -> None:
        """Waits before the next try. `trouble` holds no secret and no message text."""
        if trouble and trouble not in self._troubles:
            self._troubles.add(trouble)
            log.error("%s failed: %s", self._subject, trouble)
        # The jitter keeps the accounts that lost one server from returning to it together.
        pause = self._pause * random.uniform(0.8, 1)
        self._pause = min(self._pause * 2, self._longest)
        await asyncio.sleep(max(pause, at_least))

    def succeeded(self) -> None:
        if self._troubles:
            log.info("%s works again", self._subject)
        self._pause, self._troubles = FIRST_SECONDS, set()

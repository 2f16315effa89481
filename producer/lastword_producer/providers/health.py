"""Which providers are known to be down, so that a turn need not find that out for itself."""

import time
from dataclasses import dataclass
from typing import Protocol

from lastword_producer.providers.failure import Kind

REST_SECONDS = 30.0


@dataclass(frozen=True, slots=True)
class Outage:
    kind: Kind
    retry_after: float = 0
    """Seconds until the provider is worth asking again, or 0 if nobody knows."""


class Health(Protocol):
    """Neither method may raise: a turn must be answered even if this memory is out of reach."""

    async def outage(self, provider: str, last_resort: bool) -> Outage | None:
        """Why this turn should skip the provider, or None if it should ask it."""

    async def report(self, provider: str, outage: Outage | None) -> None:
        """Note a provider's passing fault or, with None, that it is up."""


class LocalHealth:
    """What one process has seen. It never skips the last resort, as nobody else would answer."""

    def __init__(self) -> None:
        self._down: dict[str, tuple[Kind, float]] = {}

    async def outage(self, provider: str, last_resort: bool) -> Outage | None:
        if last_resort or provider not in self._down:
            return None
        (kind, until), now = self._down[provider], time.monotonic()
        if now < until:
            return Outage(kind, until - now)
        self._down[provider] = kind, now + REST_SECONDS  # Only this turn probes it.
        return None

    async def report(self, provider: str, outage: Outage | None) -> None:
        if outage:
            seconds = outage.retry_after or REST_SECONDS
            self._down[provider] = outage.kind, time.monotonic() + seconds
        else:
            self._down.pop(provider, None)

"""One attempt's view of the fleet's memory of providers that are down.

A fault may be one customer's alone, so it is remembered for the account that met it. It holds for
all accounts only once several have met it, and a throttle never does.
"""

import asyncio
import logging
from contextlib import suppress

from lastword_producer.backends.failures import FailureKind, Outage
from lastword_shared import clock
from lastword_shared.errors import Unavailable
from lastword_shared.store.fleet.providers import (
    MEMORY_SECONDS,
    STRIKES_UNTIL_DOWN,
    Providers,
    name_for,
)
from lastword_shared.store.turns.attempts import Attempt

log = logging.getLogger(__name__)

_KINDS = {kind.value: kind for kind in FailureKind}


class CircuitBreaker:
    """The claim of an attempt names the providers that have failed lately. Redis is asked only
    about those, so a healthy provider costs no round trip."""

    def __init__(
        self, providers: Providers, attempt: Attempt, *, may_wait: bool, has_waited: bool
    ) -> None:
        self._providers, self._attempt = providers, attempt
        self._may_wait, self._has_waited = may_wait, has_waited
        # The process's turns share this, so that the next of them to get an answer clears a fault.
        self._failing = providers.failing
        self._failing.clear()
        self._failing.update(attempt.failing_providers)

    async def outage(self, provider: str, last_resort: bool) -> Outage | None:
        # A turn that may not wait gains nothing by skipping its last chance of an answer.
        if last_resort and not self._may_wait:
            return None
        eager = last_resort or self._has_waited
        with suppress(Unavailable):
            for name in self._known_faults(provider):
                if fault := await self._providers.check(name, self._attempt, eager):
                    kind, seconds = fault
                    return Outage(_KINDS.get(kind, FailureKind.BROKEN), seconds)
        return None

    async def report(self, provider: str, outage: Outage | None) -> None:
        with suppress(Unavailable):
            if outage:
                await self._note_fault(provider, outage)
            elif names := self._known_faults(provider):
                self._failing.difference_update(names)
                if any(await asyncio.gather(*map(self._providers.note_answer, names))):
                    log.info("a provider is back", extra={"provider": provider})

    def _known_faults(self, provider: str) -> list[str]:
        names = name_for(provider, self._attempt.account), provider
        return [name for name in names if name in self._failing]

    async def _note_fault(self, provider: str, outage: Outage) -> None:
        attempt, kind, seconds = self._attempt, outage.kind.value, outage.retry_after
        own, note = name_for(provider, attempt.account), self._providers.note_fault
        self._failing.add(own)
        if outage.kind is FailureKind.THROTTLED:  # The limit may be one person's.
            notes = [note(own, attempt, kind, seconds, 1, witness=attempt.sender or attempt.chat)]
        else:
            self._failing.add(provider)
            # A Retry-After is for those who were sent it.
            notes = [
                note(own, attempt, kind, seconds, self._strikes_for(outage)),
                note(provider, attempt, kind, 0, 1, witness=attempt.account),
            ]
        if any(await asyncio.gather(*notes)):
            facts = {"provider": provider, "account": attempt.account, "fault": kind}
            log.warning("a provider is down", extra=facts)

    def _strikes_for(self, outage: Outage) -> int:
        if outage.kind is FailureKind.STALLED:  # It is too slow a way to find out three times.
            return STRIKES_UNTIL_DOWN
        return 0 if self._has_waited else 1  # A turn counts once, as its request may be at fault.


REST_SECONDS = 30
"""An own provider that has failed is passed over for this long, and then one turn tries it."""


class OwnCircuitBreaker:
    """The faults of the providers that one account has brought. Only this process knows of them,
    so that customers fill nothing that the fleet shares, and raise none of its alerts."""

    def __init__(self) -> None:
        self._faults: dict[str, tuple[Outage, float]] = {}

    async def outage(self, provider: str, last_resort: bool) -> Outage | None:
        """A last resort is asked again at once, unless it keeps each turn's slot by stalling."""
        if provider not in self._faults:
            return None
        fault, tried_at = self._faults[provider]
        rests = fault.kind is FailureKind.STALLED or not last_resort
        rest = max(min(fault.retry_after, MEMORY_SECONDS), REST_SECONDS if rests else 0)
        if (left := tried_at + rest - clock.monotonic()) > 0:
            return Outage(fault.kind, left)
        self._faults[provider] = Outage(fault.kind), clock.monotonic()
        return None

    async def report(self, provider: str, outage: Outage | None) -> None:
        if outage:
            self._faults[provider] = outage, clock.monotonic()
        else:
            self._faults.pop(provider, None)

"""One attempt's view of the fleet's memory of providers that are down."""

import logging
from contextlib import suppress

from lastword_producer.providers.failure import Kind
from lastword_producer.providers.health import Outage
from lastword_shared.errors import Unavailable
from lastword_shared.store.providers import STRIKES_UNTIL_DOWN, Providers
from lastword_shared.store.turns import Attempt

log = logging.getLogger(__name__)

_KINDS = {kind.value: kind for kind in Kind}


class FleetHealth:
    """The claim of an attempt names the providers that have failed lately. Redis is asked only
    about those, so a healthy provider costs no round trip."""

    def __init__(
        self, providers: Providers, attempt: Attempt, *, may_wait: bool, has_waited: bool
    ) -> None:
        self._providers, self._attempt = providers, attempt
        self._may_wait, self._has_waited = may_wait, has_waited
        # The process's turns share this, so that the next of them to get an answer clears a fault.
        self._ailing = providers.ailing
        self._ailing.clear()
        self._ailing.update(attempt.ailing_providers)

    async def outage(self, provider: str, last_resort: bool) -> Outage | None:
        # A turn that may not wait gains nothing by skipping its last chance of an answer.
        if provider not in self._ailing or (last_resort and not self._may_wait):
            return None
        with suppress(Unavailable):
            eager = last_resort or self._has_waited
            if fault := await self._providers.check(provider, self._attempt, eager):
                kind, seconds = fault
                return Outage(_KINDS.get(kind, Kind.BROKEN), seconds)
        return None

    async def report(self, provider: str, outage: Outage | None) -> None:
        with suppress(Unavailable):
            if outage:
                await self._note_fault(provider, outage)
            elif provider in self._ailing:
                self._ailing.remove(provider)
                if await self._providers.note_answer(provider):
                    log.info("a provider is back", extra={"provider": provider})

    async def _note_fault(self, provider: str, outage: Outage) -> None:
        self._ailing.add(provider)
        if outage.kind is Kind.STALLED:  # It is too slow a way to find out three times.
            strikes = STRIKES_UNTIL_DOWN
        else:  # A turn counts once, as the fault may lie in its own request.
            strikes = 0 if self._has_waited else 1
        kind = outage.kind.value
        if await self._providers.note_fault(
            provider, self._attempt, kind, outage.retry_after, strikes
        ):
            log.warning("a provider is down", extra={"provider": provider, "fault": kind})

"""The fallback chain: providers are asked in order until one answers."""

import asyncio
import random
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from lastword_producer.providers.base import ContextOverflow, ModelRequest, NoReply, Reply, Sink
from lastword_producer.providers.echo import Echo
from lastword_producer.providers.failure import Failure, Kind
from lastword_producer.providers.health import Health, LocalHealth, Outage
from lastword_shared.protocol.messages import Message
from lastword_shared.runtime.metrics import PROVIDER_FALLBACKS
from lastword_shared.settings.providers import ProviderSettings

WAITS = (0.5, 2.0)
MAX_RETRY_AFTER = 20


class _Provider(Protocol):
    name: str

    async def reply(self, request: ModelRequest, sink: Sink, last_resort: bool) -> Reply: ...

    async def close(self) -> None: ...


def _build(settings: ProviderSettings, stall_seconds: float) -> _Provider:
    if settings.api == "echo":
        return Echo()
    from lastword_producer.providers.remote import Remote  # echo starts without an HTTP client

    return Remote(settings, stall_seconds)


class Chain:
    def __init__(self, providers: Sequence[ProviderSettings], stall_seconds: float) -> None:
        self._providers = [_build(each, stall_seconds) for each in providers] or [Echo()]
        self._health = LocalHealth()

    async def reply(self, request: ModelRequest, sink: Sink, health: Health | None = None) -> Reply:
        """Stream one reply into `sink`. After NoReply the sink holds nothing.

        A caller that brings its own `health` waits out passing faults itself. For any other, the
        providers are asked again after a moment.
        """
        for wait in () if health else WAITS:
            try:
                return await self._ask_each(request, sink, self._health)
            except NoReply as error:
                brief = error.kind is not Kind.STALLED and error.retry_after <= MAX_RETRY_AFTER
                if not (error.kind.passing and brief):
                    raise
                await asyncio.sleep(max(wait, error.retry_after) * random.uniform(1, 1.25))
        return await self._ask_each(request, sink, health or self._health)

    async def _ask_each(self, request: ModelRequest, sink: Sink, health: Health) -> Reply:
        failures: dict[_Provider, Failure] = {}
        waiting = deque(self._providers)
        while waiting:
            provider = waiting.popleft()
            last_resort = not waiting or provider in failures
            try:
                return await _ask(provider, request, sink, health, last_resort)
            except Failure as failure:
                failures[provider] = failure
                # Another may take the whole request, so it is trimmed only if none does.
                if failure.kind is Kind.TOO_LONG and not last_resort:
                    waiting.append(provider)
            if waiting:
                PROVIDER_FALLBACKS.labels(provider.name).inc()
        summary = "; ".join(f"{each.name}: {failure.detail}" for each, failure in failures.items())
        telling = min(failures.values(), key=_rank)
        error = ContextOverflow if telling.kind is Kind.TOO_LONG else NoReply
        raise error(summary, telling.kind, telling.retry_after)

    async def close(self) -> None:
        for provider in self._providers:
            await provider.close()


async def _ask(
    provider: _Provider, request: ModelRequest, sink: Sink, health: Health, last_resort: bool
) -> Reply:
    if known := await health.outage(provider.name, last_resort):
        raise Failure(known.kind, f"skipped as {known.kind.value}", known.retry_after)
    try:
        reply = await provider.reply(request, sink, last_resort)
    except Failure as failure:
        outage = Outage(failure.kind, failure.retry_after) if failure.kind.passing else None
        await health.report(provider.name, outage)
        raise
    await health.report(provider.name, None)
    return reply


def _rank(failure: Failure) -> tuple[bool, bool, float]:
    """The fault that passes soonest comes first, and then one that the asker can avoid."""
    return not failure.kind.passing, not failure.kind.blames_the_request, failure.retry_after


@dataclass(frozen=True, slots=True)
class Probe:
    works: bool
    streams: bool
    advice: str = ""
    """What is wrong and what to change, in one line with no secret. Empty if all is well."""


_PROBE = ModelRequest(
    "", [Message("user", "Count from one to twenty in words, and say nothing else.")]
)
_FIXES = {
    Kind.DENIED: "Check api_key, and the account's credit.",
    Kind.THROTTLED: "Try again later, or add a second provider.",
    Kind.REJECTED: "Check model, params and api, and whether base_url should end in /v1.",
    Kind.UNFINISHED: "Check base_url. If it never sends one, set require_end_marker: false.",
    Kind.EMPTY: "Check that api is the one that this server speaks.",
    Kind.CUT_OFF: "Raise max_tokens.",
}


class _Bursts:
    """A sink that counts arrivals. Deltas that came in one read are one."""

    def __init__(self) -> None:
        self.count = 0
        self._in_burst = asyncio.Event()

    def text(self, delta: str) -> None:
        if not self._in_burst.is_set():
            self.count += 1
            self._in_burst.set()
            asyncio.get_running_loop().call_soon(self._in_burst.clear)

    reasoning = text

    def reset(self) -> None:
        self.count = 0


async def probe(settings: ProviderSettings, stall_seconds: float = 20) -> Probe:
    """Ask one provider a tiny question, to learn whether it answers and whether it streams."""
    provider, bursts = _build(settings, stall_seconds), _Bursts()
    try:
        await provider.reply(_PROBE, bursts, last_resort=False)
    except Failure as failure:
        fix = _FIXES.get(failure.kind, "Check base_url, and that the server is running.")
        return Probe(works=False, streams=False, advice=f"{failure.detail.rstrip('.')}. {fix}")
    finally:
        await provider.close()
    if bursts.count > 1 or not settings.stream:
        return Probe(works=True, streams=bursts.count > 1)
    advice = (
        "The answer came all at once. Turn off buffering in any proxy; if the server sends no end"
        " marker, set require_end_marker: false; if it cannot stream, set stream: false."
    )
    return Probe(works=True, streams=False, advice=advice)

"""The fallback chain: providers are asked in order until one answers."""

from collections import deque
from collections.abc import Sequence
from typing import Protocol

from lastword_producer.providers.base import ModelRequest, NoReply, Reply, Sink
from lastword_producer.providers.echo import Echo
from lastword_producer.providers.failure import Failure, Kind
from lastword_producer.providers.health import Health, LocalHealth, Outage
from lastword_shared.runtime import tracing
from lastword_shared.runtime.metrics import PROVIDER_FALLBACKS
from lastword_shared.settings.providers import ProviderSettings


class Provider(Protocol):
    name: str

    async def reply(self, request: ModelRequest, sink: Sink, last_resort: bool) -> Reply: ...

    async def close(self) -> None: ...


def build_provider(settings: ProviderSettings, stall_seconds: float) -> Provider:
    if settings.api == "echo":
        return Echo()
    from lastword_producer.providers.remote import Remote  # echo starts without an HTTP client

    return Remote(settings, stall_seconds)


class Chain:
    def __init__(self, providers: Sequence[ProviderSettings], stall_seconds: float) -> None:
        self._providers = [build_provider(each, stall_seconds) for each in providers] or [Echo()]
        self._health = LocalHealth()

    async def reply(self, request: ModelRequest, sink: Sink, health: Health | None = None) -> Reply:
        """Stream one reply into `sink`. After NoReply the sink holds nothing.

        It never sleeps: a passing fault is the caller's to wait out.
        """
        health = health or self._health
        failures: dict[Provider, Failure] = {}
        waiting = deque(self._providers)
        while waiting:
            provider = waiting.popleft()
            last_resort = not waiting or provider in failures
            try:
                name = self._name_for_health(provider)
                return await _ask(provider, name, request, sink, health, last_resort)
            except Failure as failure:
                failures[provider] = failure
                # Another may take the whole request, so it is trimmed only if none does.
                if failure.kind is Kind.TOO_LONG and not last_resort:
                    waiting.append(provider)
            if waiting:
                PROVIDER_FALLBACKS.labels(provider.name).inc()
        summary = "; ".join(f"{each.name}: {failure.detail}" for each, failure in failures.items())
        telling = min(failures.values(), key=_rank)
        raise NoReply(summary, telling.kind, telling.retry_after)

    def _name_for_health(self, provider: Provider) -> str:
        """Two entries that differ only in their key each have their own limits and faults."""
        place = [each for each in self._providers if each.name == provider.name].index(provider)
        return f"{provider.name} #{place + 1}" if place else provider.name

    async def close(self) -> None:
        for provider in self._providers:
            await provider.close()


async def _ask(
    provider: Provider,
    name: str,
    request: ModelRequest,
    sink: Sink,
    health: Health,
    last_resort: bool,
) -> Reply:
    if known := await health.outage(name, last_resort):
        raise Failure(known.kind, f"skipped as {known.kind.value}", known.retry_after)
    try:
        reply = await _traced_reply(provider, request, sink, last_resort)
    except Failure as failure:
        outage = Outage(failure.kind, failure.retry_after) if failure.kind.passing else None
        await health.report(name, outage)
        raise
    await health.report(name, None)
    return reply


async def _traced_reply(
    provider: Provider, request: ModelRequest, sink: Sink, last_resort: bool
) -> Reply:
    facts = {"gen_ai.operation.name": "chat", "lastword.provider": provider.name}
    with tracing.step("chat", "client", facts) as span:
        try:
            reply = await provider.reply(request, sink, last_resort)
        except Failure as failure:
            span.note({"lastword.fault": failure.kind.value})
            raise
        span.note({"gen_ai.usage.input_tokens": reply.usage.input})
        span.note({"gen_ai.usage.output_tokens": reply.usage.output})
        return reply


def _rank(failure: Failure) -> tuple[bool, bool, float]:
    """The fault that passes soonest comes first, and then one that the asker can avoid."""
    return not failure.kind.passing, not failure.kind.blames_the_request, failure.retry_after

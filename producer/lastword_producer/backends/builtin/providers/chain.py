"""The fallback chain, whose providers are asked in order."""

import asyncio
import re
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from importlib import import_module
from typing import Protocol

from lastword_producer.backends.failures import Failure, FailureKind, Health, Outage
from lastword_producer.backends.model_request import ModelRequest
from lastword_producer.writing.tags import Sink
from lastword_shared.decoding import valid_text
from lastword_shared.model.messages import ModelMessage
from lastword_shared.model.model_text import own_words
from lastword_shared.settings.providers import ProviderSettings
from lastword_shared.telemetry import tracing
from lastword_shared.telemetry.metrics import PROVIDER_FALLBACKS
from lastword_shared.telemetry.tracing import Attributes
from .base import Customer, NoReply, Reply, label_of

_SECONDS_PER_WORD = 0.03
_PACED_WORDS = 100  # the rest of a long paste comes at once


class Echo:
    name = "echo"
    span_facts: Attributes = {"gen_ai.provider.name": name, "gen_ai.request.model": name}

    async def reply(self, request: ModelRequest, sink: Sink, last_resort: bool) -> Reply:
        questions = (each.text for each in reversed(request.messages) if each.role == "user")
        text = valid_text(own_words(next(questions, ""))).strip() or "(no text)"
        for number, word in enumerate(re.split(r"(?<=\s)(?=\S)", text, maxsplit=_PACED_WORDS)):
            if number:
                await asyncio.sleep(_SECONDS_PER_WORD)
            sink.text(word)
        return Reply(ModelMessage("assistant", text), self.name)

    async def close(self) -> None:
        pass


class Provider(Protocol):
    name: str
    span_facts: Attributes

    async def reply(self, request: ModelRequest, sink: Sink, last_resort: bool) -> Reply: ...

    async def close(self) -> None: ...


async def import_sdks(providers: Sequence[ProviderSettings]) -> None:
    """Imports them in a thread, since each takes a second for which the whole loop would wait."""
    for sdk in {each.api.partition("-")[0] for each in providers} - {"echo"}:
        await asyncio.to_thread(import_module, sdk)


def build_provider(
    settings: ProviderSettings, stall_seconds: float, customer: Customer | None = None
) -> Provider:
    if settings.api == "echo":
        return Echo()
    # Echo starts without an HTTP client.
    from .remote import Remote

    return Remote(settings, stall_seconds, customer)


class Chain:
    def __init__(
        self,
        providers: Sequence[ProviderSettings],
        stall_seconds: float,
        customer: Customer | None = None,
    ) -> None:
        built = [build_provider(each, stall_seconds, customer) for each in providers]
        self._providers, self._customer = built or [Echo()], customer
        self.names_conversations = any(
            each.conversation_header or each.conversation_param for each in providers
        )

    async def reply(self, request: ModelRequest, sink: Sink, health: Health | None = None) -> Reply:
        """Stream one reply into `sink`. After NoReply the sink holds nothing.

        It never sleeps: a passing fault is the caller's to wait out. Without `health`, no provider
        is skipped.
        """
        failures: dict[Provider, Failure] = {}
        waiting = deque(self._providers)
        while waiting:
            provider = waiting.popleft()
            last_resort = not waiting or provider in failures
            try:
                ask = partial(_traced_reply, provider, request, sink, last_resort)
                if health is None:
                    return await ask()
                return await self._if_healthy(provider, ask, health, last_resort)
            except Failure as failure:
                failures[provider] = failure
                # Another may take the whole request, so it is trimmed only if none does.
                if failure.kind is FailureKind.TOO_LONG and not last_resort:
                    waiting.append(provider)
            if waiting:
                PROVIDER_FALLBACKS.labels(label_of(provider.name, self._customer)).inc()
        summary = "; ".join(f"{each.name}: {failure.detail}" for each, failure in failures.items())
        telling = min(failures.values(), key=_rank)
        raise NoReply(summary, telling.kind, telling.retry_after)

    async def _if_healthy(
        self, provider: Provider, ask: Callable[[], Awaitable[Reply]], health: Health, is_last: bool
    ) -> Reply:
        # Two entries that differ only in their key each have their own limits and faults.
        place = [each for each in self._providers if each.name == provider.name].index(provider)
        name = f"{provider.name} #{place + 1}" if place else provider.name
        if known := await health.outage(name, is_last):
            raise Failure(known.kind, f"skipped as {known.kind.value}", known.retry_after)
        try:
            reply = await ask()
        except Failure as failure:
            outage = Outage(failure.kind, failure.retry_after) if failure.kind.passing else None
            await health.report(name, outage)
            raise
        await health.report(name, None)
        return reply

    async def close(self) -> None:
        for provider in self._providers:
            await provider.close()


async def _traced_reply(
    provider: Provider, request: ModelRequest, sink: Sink, last_resort: bool
) -> Reply:
    facts = {"gen_ai.operation.name": "chat", "lastword.provider": provider.name}
    with tracing.step("chat", "client", {**facts, **provider.span_facts}) as span:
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

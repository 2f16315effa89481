"""One provider behind an HTTP API, and the attempts that it is given."""

import logging
import re
from dataclasses import replace
from functools import partial
from urllib.parse import urlsplit

from lastword_producer.backends.failures import Failure
from lastword_producer.backends.loose import dumps
from lastword_producer.backends.model_request import ModelRequest
from lastword_producer.writing.tags import Sink, TagFilter
from lastword_shared.settings.masking import MASK, Scrubber
from lastword_shared.settings.providers import ProviderSettings
from lastword_shared.telemetry.metrics import CACHED_TOKENS, TOKENS
from lastword_shared.telemetry.tracing import Attributes
from . import anthropic_messages, openai_chat, openai_responses
from .base import Customer, Reply, label_of
from .request import ProviderAttempt, Repair, body_of, headers_of
from .retry import Cures, Ladder
from .transport import Transport

log = logging.getLogger(__name__)

_DIALECTS = {
    "openai-chat": openai_chat.DIALECT,
    "openai-responses": openai_responses.DIALECT,
    "anthropic": anthropic_messages.DIALECT,
}
_WHOLE_REPLY_STALLS = 3  # A reply that is not streamed shows no progress until it is complete.
_MAX_DETAIL_CHARS = 300
_QUOTED_KEY = re.compile(r"\bsk-[\w*-]{8,}")  # A provider may quote a part of the key.
_VENDORS = {
    "api.deepseek.com": "deepseek",
    "api.groq.com": "groq",
    "api.mistral.ai": "mistral_ai",
    "api.perplexity.ai": "perplexity",
    "api.x.ai": "x_ai",
    "generativelanguage.googleapis.com": "gcp.gemini",
    "openai.azure.com": "azure.ai.openai",
    "openrouter.ai": "openrouter",
}
"""What a trace calls the vendor of each domain. Any other is called after its API."""


class Remote:
    def __init__(
        self, settings: ProviderSettings, stall_seconds: float, customer: Customer | None = None
    ) -> None:
        self.name, self._label = settings.name, label_of(settings.name, customer)
        self.span_facts = _span_facts(settings)
        self._settings = settings
        self._stall_seconds = stall_seconds
        self._dialect = _DIALECTS[settings.api]
        self._cures = Cures()
        self._transport = Transport(settings, customer)
        self._scrubber = Scrubber(_secrets(settings))

    async def reply(self, request: ModelRequest, sink: Sink, last_resort: bool) -> Reply:
        """Raises a Failure, scrubbed, and then leaves nothing in the sink."""
        fingerprint = partial(self._fingerprint, request)
        ladder = Ladder(request, self._cures, self._settings.stream, fingerprint)
        failures: list[Failure] = []
        while True:
            offered = () if Repair.NO_TOOLS in ladder.attempt.repairs else request.tools
            output = TagFilter(sink, {tool.name for tool in offered})
            try:
                reply = await self._try(request, ladder.attempt, output)
            except Failure as failure:
                output.withdraw()
                failure.detail = self._scrub(failure.detail)
                log.warning("%s failed (%s): %s", self.name, failure.kind.value, failure.detail)
                failures.append(failure)
                if not ladder.step(failure, last_resort):
                    # The first of its kind is about the request itself, and not about a repair.
                    raise next(each for each in failures if each.kind is failure.kind) from None
            else:
                ladder.worked()
                return self._with_repairs(reply, ladder.attempt) if failures else reply

    async def close(self) -> None:
        await self._transport.close()

    async def _try(
        self, request: ModelRequest, attempt: ProviderAttempt, output: TagFilter
    ) -> Reply:
        parser = self._dialect.parser(output, request.messages)
        seconds = self._stall_seconds * (1 if attempt.streams else _WHOLE_REPLY_STALLS)
        body = body_of(request, attempt, self._dialect, self._settings)
        headers = headers_of(request, body, self._settings)
        try:
            await self._transport.exchange(
                self._dialect.path, dumps(body), headers, parser, seconds
            )
            return parser.finish(self._settings, request.may_be_empty)
        finally:
            TOKENS.labels(self._label, "input").inc(parser.usage.input)
            TOKENS.labels(self._label, "output").inc(parser.usage.output)
            CACHED_TOKENS.labels(self._label).inc(parser.usage.cached)

    def _fingerprint(self, request: ModelRequest, attempt: ProviderAttempt) -> int:
        body = body_of(_with_stub_files(request), attempt, self._dialect, self._settings)
        return hash(repr(body))

    def _with_repairs(self, reply: Reply, attempt: ProviderAttempt) -> Reply:
        repairs = [repair.value for repair in Repair if repair in attempt.repairs]
        if attempt.room is not None:
            repairs.append(f"with the conversation cut to {attempt.room:,} characters")
        if repairs:
            log.warning("%s answered %s", self.name, ", ".join(repairs))
        return replace(reply, repairs=tuple(repairs))

    def _scrub(self, detail: str) -> str:
        line = " ".join(_QUOTED_KEY.sub(MASK, self._scrubber(detail)).split())[:_MAX_DETAIL_CHARS]
        return "".join(char if char.isprintable() else "?" for char in line)


def _span_facts(settings: ProviderSettings) -> Attributes:
    host = urlsplit(settings.url).hostname or ""
    known = (name for domain, name in _VENDORS.items() if f".{host}".endswith(f".{domain}"))
    vendor = next(known, settings.api.partition("-")[0])
    return {"gen_ai.provider.name": vendor, "gen_ai.request.model": settings.model}


def _secrets(settings: ProviderSettings) -> list[str]:
    """The configured secrets, and each word of them, as in "Bearer x"."""
    values = [s.get_secret_value() for s in (settings.api_key, *settings.headers.values()) if s]
    return [*values, *" ".join(values).split(), urlsplit(settings.url).password or ""]


def _with_stub_files(request: ModelRequest) -> ModelRequest:
    """One byte of a file shows whether it is sent, and spares encoding the rest."""
    *earlier, messages = (
        [replace(m, files=tuple(replace(f, data=f.data[:1]) for f in m.files)) for m in turn]
        for turn in (*request.earlier, request.messages)
    )
    return replace(request, messages=messages, earlier=earlier)


def takes_pdfs(provider: ProviderSettings) -> bool:
    return provider.api in _DIALECTS and _DIALECTS[provider.api].takes_pdfs(provider)

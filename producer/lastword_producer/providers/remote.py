"""One provider behind an HTTP API, and the attempts that it is given."""

import asyncio
import logging
import re
from urllib.parse import urlsplit

from lastword_producer.providers import anthropic_messages, openai_chat, openai_responses, retry
from lastword_producer.providers.base import ModelRequest, Reply, Sink
from lastword_producer.providers.failure import Failure
from lastword_producer.providers.history import tidy
from lastword_producer.providers.loose import dumps
from lastword_producer.providers.retry import Attempt
from lastword_producer.providers.tags import TagFilter
from lastword_producer.providers.transport import Transport
from lastword_shared.runtime.metrics import TOKENS
from lastword_shared.settings.providers import ProviderSettings

log = logging.getLogger(__name__)

_DIALECTS = {
    "openai-chat": openai_chat.DIALECT,
    "openai-responses": openai_responses.DIALECT,
    "anthropic": anthropic_messages.DIALECT,
}
_WHOLE_REPLY_STALLS = 3  # a reply that is not streamed shows no progress until it is complete
_MAX_DETAIL_CHARS = 300


class Remote:
    def __init__(self, settings: ProviderSettings, stall_seconds: float) -> None:
        self.name = settings.name
        self._settings = settings
        self._stall_seconds = stall_seconds
        self._dialect = _DIALECTS[settings.api]
        self._extras = self._dialect.extras
        self._transport = Transport(settings)
        self._secrets = _secrets_pattern(settings)

    async def reply(self, request: ModelRequest, sink: Sink, last_resort: bool) -> Reply:
        """Raises the last Failure, scrubbed, and then leaves nothing in the sink."""
        attempt = Attempt(request, self._settings.stream, bool(self._extras))
        while True:
            output = TagFilter(sink)
            try:
                return await self._try(attempt, output)
            except Failure as failure:
                output.withdraw()
                following = retry.after(attempt, failure, last_resort)
                if any(re.search(rf"\b{name}\b", failure.detail) for name in self._extras):
                    self._extras = {}  # a server that rejects them by name always will
                failure.detail = self._scrub(failure.detail)
                log.warning("%s failed (%s): %s", self.name, failure.kind.value, failure.detail)
                if following is None:
                    raise
            attempt = following
            await asyncio.sleep(attempt.delay)

    async def close(self) -> None:
        await self._transport.close()

    async def _try(self, attempt: Attempt, output: TagFilter) -> Reply:
        parser = self._dialect.parser(output)
        seconds = self._stall_seconds * (1 if attempt.stream else _WHOLE_REPLY_STALLS)
        try:
            await self._transport.exchange(self._dialect.path, self._body(attempt), parser, seconds)
            return parser.finish(self._settings)
        finally:
            TOKENS.labels(self.name, "input").inc(parser.usage.input)
            TOKENS.labels(self.name, "output").inc(parser.usage.output)

    def _body(self, attempt: Attempt) -> bytes:
        body = {
            "model": self._settings.model,
            "stream": attempt.stream,
            **self._dialect.body(tidy(attempt.request, self.name), self._settings),
            **(self._extras if attempt.extras else {}),
            **self._settings.params,
        }
        if not attempt.stream:
            body.pop("stream_options", None)
        return dumps({name: value for name, value in body.items() if value is not None})

    def _scrub(self, detail: str) -> str:
        line = " ".join(self._secrets.sub("***", detail).split())[:_MAX_DETAIL_CHARS]
        return "".join(char if char.isprintable() else "?" for char in line)


def _secrets_pattern(settings: ProviderSettings) -> re.Pattern[str]:
    """Matches the configured secrets, each word of them ("Bearer x"), and what looks like a key."""
    values = [s.get_secret_value() for s in (settings.api_key, *settings.headers.values()) if s]
    values += [word for value in values for word in value.split()]
    values.append(urlsplit(settings.url).password or "")
    longest_first = sorted((value for value in values if len(value) > 3), key=len, reverse=True)
    return re.compile("|".join([*map(re.escape, longest_first), r"\bsk-[\w*-]{8,}"]))

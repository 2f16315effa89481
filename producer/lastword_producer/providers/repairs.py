"""The body of a request, and the ways in which it can be made plainer for a server."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum
from itertools import chain

from lastword_producer.providers.base import ModelRequest
from lastword_producer.providers.dialect import Dialect
from lastword_producer.providers.files import IMAGE_TYPES, PDF, keep_files
from lastword_producer.providers.history import calls_as_text, has_answer, tidy
from lastword_producer.providers.loose import Json
from lastword_producer.providers.window import window
from lastword_shared.protocol.events import valid_text
from lastword_shared.protocol.messages import Message
from lastword_shared.settings.providers import ProviderSettings


class Repair(Enum):
    """Each value completes the sentence "The provider answers only ..."."""

    NO_EXTRAS = "without the optional parameters"
    BLANK_REASONING = "with reasoning_content on every reply"
    UNSIGNED_CALLS = "with a stand-in for each missing thought signature"
    NO_NATIVE = "without its own earlier reasoning"
    NO_SYSTEM = "with the system prompt in the first user message"
    NO_STREAM = "without streaming"
    NO_UNANSWERED = "without the earlier questions that got no answer"
    NO_EARLIER = "without the earlier turns"
    NO_PDFS = "with PDFs as text"
    NO_IMAGES = "without images"
    NO_TOOLS = "without tools"


@dataclass(frozen=True, slots=True)
class Attempt:
    """How one request differs from the one that we would like to send."""

    repairs: frozenset[Repair] = frozenset()
    room: int | None = None
    """How many characters the conversation may take."""

    def plus(self, *repairs: Repair) -> "Attempt":
        return replace(self, repairs=self.repairs.union(repairs))

    @property
    def streams(self) -> bool:
        return Repair.NO_STREAM not in self.repairs


def body_of(
    request: ModelRequest, attempt: Attempt, dialect: Dialect, settings: ProviderSettings
) -> Json:
    repairs = attempt.repairs
    system, tools = valid_text(request.system).strip(), request.tools
    messages = list(_messages(request, attempt, dialect, settings))
    if Repair.NO_TOOLS in repairs:
        messages, tools = list(calls_as_text(messages)), ()
    if Repair.NO_SYSTEM in repairs and system:
        messages, system = [Message("user", system), *messages], ""
    tidied = ModelRequest(system, tidy(messages), tools)
    body = {
        "model": settings.model,
        "stream": attempt.streams,
        **dialect.body(tidied, settings),
        **({} if Repair.NO_EXTRAS in repairs else dialect.extras),
        **settings.params,
    }
    if not attempt.streams:
        body.pop("stream_options", None)
    if settings.api == "openai-chat":
        _add_placeholders(body["messages"], repairs)
    return {name: value for name, value in body.items() if value is not None}


def _messages(
    request: ModelRequest, attempt: Attempt, dialect: Dialect, settings: ProviderSettings
) -> Iterator[Message]:
    """The messages that are sent, each with only the native data and files that may go."""
    repairs, request = attempt.repairs, window(request, attempt.room)
    turns = (t for t in request.earlier if Repair.NO_UNANSWERED not in repairs or has_answer(t))
    earlier = [] if Repair.NO_EARLIER in repairs else [*chain(*turns)]
    if not dialect.takes_earlier_reasoning:
        earlier = [replace(message, native=None) for message in earlier]
    types = frozenset() if Repair.NO_IMAGES in repairs else IMAGE_TYPES
    if Repair.NO_PDFS not in repairs and dialect.takes_pdfs(settings):
        types |= {PDF}
    owner = None if Repair.NO_NATIVE in repairs else settings.name
    for message in chain(earlier, request.messages):
        if message.native and message.native.provider != owner:
            message = replace(message, native=None)
        yield keep_files(message, types)


def _add_placeholders(messages: list[Json], repairs: frozenset[Repair]) -> None:
    """DeepSeek and Gemini want reasoning even on replies that they did not write."""
    replies = [message for message in messages if message["role"] == "assistant"]
    wants_blanks = Repair.BLANK_REASONING in repairs and Repair.NO_NATIVE not in repairs
    if wants_blanks or any("reasoning_content" in each for each in replies):
        for reply in replies:
            reply.setdefault("reasoning_content", "")
    if Repair.UNSIGNED_CALLS in repairs:
        signature = {"google": {"thought_signature": "skip_thought_signature_validator"}}
        for reply in replies:
            for first_call in reply.get("tool_calls", [])[:1]:
                first_call.setdefault("extra_content", signature)

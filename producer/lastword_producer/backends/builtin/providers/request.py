"""A request: how much of the conversation it has, and how it can be made plainer."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from itertools import chain

from lastword_producer.backends.files import fit_files
from lastword_producer.backends.loose import dumps
from lastword_producer.backends.model_request import FILE_CHARS, ModelRequest, message_size
from lastword_shared.codec import Json
from lastword_shared.decoding import valid_text
from lastword_shared.model.messages import File, ModelMessage
from lastword_shared.platform.file_types import PDF, PICTURE_TYPES
from lastword_shared.settings.providers import ProviderSettings
from .history import calls_as_text, has_answer, tidy
from .parser import Dialect

_SHORTEST_RESULT = 200

_Turns = Sequence[Sequence[ModelMessage]]


def window(request: ModelRequest, room: int | None) -> ModelRequest:
    """The request within `room`, as far as cutting results and leaving out turns can do that.

    Whole turns are left out, so no call is parted from its result. A question is never cut.
    """
    if room is None:
        return replace(request, earlier=_from_a_block(request.earlier))
    documents = sum(bool(file.text or file.pages) for m in request.messages for file in m.files)
    results = documents + sum(message.role == "tool" for message in request.messages)
    longest = max(room // 2 // _power_of_two(max(2 * results - 1, 1)), _SHORTEST_RESULT)
    messages = [_cut(message, longest) for message in request.messages]
    room -= sum(map(message_size, messages))
    newest_first = []
    for whole in reversed(request.earlier):
        turn = [_cut(message, longest) for message in whole]
        if (room := room - sum(map(message_size, turn))) < 0:
            break
        newest_first.append(turn)
    return replace(request, messages=messages, earlier=_from_a_block(newest_first[::-1]))


def room_below(characters: int) -> int:
    """A round figure, so that the turns of a growing chat are cut alike and the cache matches."""
    return _power_of_two(characters * 4 // 5)


def _from_a_block(turns: _Turns) -> _Turns:
    """A window that slid by one turn each time would never match the provider's prompt cache.

    So it starts at a turn whose number is round, which costs less than a quarter of it.
    """
    block = _power_of_two(len(turns) // 4) or 1
    starts = (at for at, turn in enumerate(turns[:block]) if turn[0].turn_number % block == 0)
    return turns[next(starts, 0) :]


def _power_of_two(at_most: int) -> int:
    return 1 << at_most.bit_length() >> 1


def _cut(message: ModelMessage, longest: int) -> ModelMessage:
    files = tuple(_cut_file(file, longest) for file in message.files)
    text = _start_of(message.text, longest) if message.role == "tool" else message.text
    return replace(message, text=text, files=files)


def _cut_file(file: File, longest: int) -> File:
    """A document that is cut loses its data, or it would be sent whole."""
    pages = max(longest // FILE_CHARS, 1)
    if len(file.text) <= longest and len(file.shown_pages) <= pages:
        return file
    return replace(file.with_pages(pages), data=b"", text=_start_of(file.text, longest))


def _start_of(text: str, longest: int) -> str:
    if len(text) <= longest:
        return text
    return f"{text[:longest]}\n[Cut to fit: the first {longest:,} of {len(text):,} characters.]"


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
class ProviderAttempt:
    """How one request differs from the one that we would like to send."""

    repairs: frozenset[Repair] = frozenset()
    room: int | None = None
    """How many characters the conversation may take."""

    def plus(self, *repairs: Repair) -> "ProviderAttempt":
        return replace(self, repairs=self.repairs.union(repairs))

    @property
    def streams(self) -> bool:
        return Repair.NO_STREAM not in self.repairs


def body_of(
    request: ModelRequest, attempt: ProviderAttempt, dialect: Dialect, settings: ProviderSettings
) -> Json:
    repairs = attempt.repairs
    system, tools = valid_text(request.system).strip(), request.tools
    messages = list(_messages(request, attempt, dialect, settings))
    if Repair.NO_TOOLS in repairs:
        messages, tools = list(calls_as_text(messages)), ()
    if Repair.NO_SYSTEM in repairs and system:
        messages, system = [ModelMessage("user", system), *messages], ""
    tidied = ModelRequest(system, tidy(messages), tools)
    body = {
        "model": settings.model,
        "stream": attempt.streams,
        **dialect.body(tidied, settings),
        **({} if Repair.NO_EXTRAS in repairs else dialect.extras),
        **settings.params,
    }
    if settings.conversation_param and request.conversation:
        body[settings.conversation_param] = request.conversation
    if not attempt.streams:
        body.pop("stream_options", None)
    if settings.api == "openai-chat":
        _add_placeholders(body["messages"], repairs)
    return {name: value for name, value in body.items() if value is not None}


def headers_of(request: ModelRequest, body: Json, settings: ProviderSettings) -> dict[str, str]:
    """The conversation's id and an idempotency key, for a provider whose settings name a header.

    A request that is made again without streaming is still the same request, and has the same key.
    """
    headers = {}
    if settings.conversation_header and request.conversation:
        headers[settings.conversation_header] = request.conversation
    if settings.idempotency_header and request.turn:
        asked = {name: v for name, v in body.items() if name not in ("stream", "stream_options")}
        digest = hashlib.sha256(request.turn.encode() + dumps(asked))
        headers[settings.idempotency_header] = digest.hexdigest()[:32]
    return headers


def _messages(
    request: ModelRequest, attempt: ProviderAttempt, dialect: Dialect, settings: ProviderSettings
) -> Iterator[ModelMessage]:
    """The messages that are sent, each with only the native data and files that may go."""
    repairs, request = attempt.repairs, window(request, attempt.room)
    turns = (t for t in request.earlier if Repair.NO_UNANSWERED not in repairs or has_answer(t))
    earlier = [] if Repair.NO_EARLIER in repairs else [*chain(*turns)]
    if not dialect.takes_earlier_reasoning:
        earlier = [replace(message, native=None) for message in earlier]
    types = [] if Repair.NO_IMAGES in repairs else [*PICTURE_TYPES]
    if Repair.NO_PDFS not in repairs and dialect.takes_pdfs(settings):
        types.append(PDF)
    owner = None if Repair.NO_NATIVE in repairs else settings.name
    for message in chain(earlier, request.messages):
        if message.native and message.native.provider != owner:
            message = replace(message, native=None)
        yield fit_files(message, types)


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

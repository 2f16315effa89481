"""What the three APIs' parsers share: bytes go in, and deltas and a reply come out. No I/O."""

import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlsplit

from lastword_producer.backends.failures import Failure, FailureKind, broken, classify
from lastword_producer.backends.loose import loads
from lastword_producer.backends.model_request import ModelRequest
from lastword_producer.backends.sse import MAX_FRAME_BYTES, Splitter
from lastword_producer.writing.tags import TagFilter
from lastword_shared.codec import Json, as_object, as_string
from lastword_shared.decoding import SurrogateJoiner, valid_text, valid_value
from lastword_shared.model.messages import ModelMessage, Native, ToolCall
from lastword_shared.settings.providers import ProviderSettings
from .base import Reply, TokenCounts
from .history import portable_id

MAX_SOURCES = 100
_MAX_URL_CHARS = 2000
_MAX_TITLE_CHARS = 100
_WEB_ADDRESS = re.compile(r"https?://[\w.:-]+(?:[/?#]|\Z)")
_MARKS = re.compile(r"[\\`*_~\[\]<>$|&]")


class Citations:
    """They keep the order in which they came, as a text may refer to them by number."""

    def __init__(self) -> None:
        self._titles: dict[str, str] = {}

    def add(self, citations: Any) -> None:
        """Take a list of addresses, or of objects with a `url` and perhaps a `title`."""
        for citation in citations if isinstance(citations, list) else ():
            fields = as_object(as_object(citation).get("url_citation") or citation)
            url = as_string(fields.get("url") or fields.get("source") or citation)
            fits = len(url) <= _MAX_URL_CHARS and len(self._titles) < MAX_SOURCES
            if fits and _WEB_ADDRESS.match(url) and not self._titles.get(url):
                self._titles[url] = as_string(fields.get("title"))

    def after(self, text: str) -> str:
        """What to add to the text. That is nothing if the text has every address already."""
        if not text or all(url in text for url in self._titles):
            return ""
        links = (_link(valid_text(url), valid_text(title)) for url, title in self._titles.items())
        return "\n\nSources:\n" + "\n".join(f"{n}. {link}" for n, link in enumerate(links, 1))


def _link(url: str, title: str) -> str:
    address = quote(url, safe=":/?#@!$&'*+,;=%")
    label = " ".join(title.split())[:_MAX_TITLE_CHARS] or urlsplit(address).netloc
    escaped = _MARKS.sub(r"\\\g<0>", label)
    return f"[{escaped}]({address})"


MAX_STREAM_BYTES = 64_000_000
MAX_ARGUMENT_CHARS = 1_000_000
MAX_CALLS = 128

_PADDING = b" \t\r\n\xef\xbb\xbf"  # white space and a byte order mark


@dataclass(slots=True)
class PartialCall:
    """A tool call that is still arriving."""

    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    source: Json = field(default_factory=dict)
    """The provider's own record of it."""

    def whole(self) -> ToolCall:
        arguments = valid_text("".join(self.arguments)).strip() or "{}"
        return ToolCall(valid_text(self.id), valid_text(self.name), arguments)


class ReplyParser(ABC):
    """Reads one response. Its first byte tells a JSON body from a stream: headers often lie."""

    def __init__(self, output: TagFilter, turn: Sequence[ModelMessage] = ()) -> None:
        """`turn` is the question that is being answered, and everything since."""
        self.usage = TokenCounts()
        self.ended = False
        self._truncated = False
        self._filtered = False
        self._turn = turn
        self._sources = Citations()
        self._output = output
        self._fresh_text: list[str] = []
        self._text = SurrogateJoiner(self._fresh_text.append)
        self._reasoning = SurrogateJoiner(self._pass_on_reasoning)
        self._calls: list[PartialCall] = []
        self._steps = 0  # progress that is neither text nor reasoning
        self._argument_chars = 0
        self._bytes = 0
        self._splitter: Splitter | None = None
        self._body = bytearray()

    @abstractmethod
    def _on_event(self, event: Json) -> None:
        """Take one event of a stream."""

    @abstractmethod
    def _on_body(self, body: Json) -> None:
        """Take a whole reply."""

    @abstractmethod
    def _native(self) -> Any:
        """What the provider needs back with this reply, or None."""

    def _on_done(self) -> None:  # noqa: B027
        """Take the line `[DONE]`."""

    def _on_end(self) -> None:  # noqa: B027
        """Settle whatever had to wait for the last event."""

    @property
    def progress(self) -> int:
        """Grows when the model has written something, and not for keep-alives."""
        return self._text.chars + self._reasoning.chars + self._argument_chars + self._steps

    def feed(self, chunk: bytes) -> None:
        self._bytes += len(chunk)
        if self._bytes > MAX_STREAM_BYTES:
            raise broken(f"the stream is over {MAX_STREAM_BYTES} bytes")
        if self._splitter:
            self._on_frames(self._splitter.feed(chunk))
        elif self._body or (chunk := chunk.lstrip(_PADDING)).startswith((b"{", b"[")):
            self._body += chunk
            if len(self._body) > MAX_FRAME_BYTES:
                raise broken(f"the body is over {MAX_FRAME_BYTES} bytes")
        elif chunk:
            self._splitter = Splitter()
            self._on_frames(self._splitter.feed(chunk))

    def finish(self, provider: ProviderSettings, may_be_empty: bool = False) -> Reply:
        if self._body:
            body = loads(bytes(self._body))
            if not isinstance(body, dict) or body.get("error"):
                raise classify(body)
            self._on_body(body)
        else:
            if self._splitter:
                self._on_frames(self._splitter.finish())
            if provider.require_end_marker and not self.ended:
                raise Failure(FailureKind.UNFINISHED, "the reply stopped without its end marker")
        self._on_end()
        self._truncated |= self.usage.output == provider.max_tokens  # not every server says so
        self._reasoning.finish()
        self._text.finish()
        self._pass_on_text()
        self._output.finish(self._truncated)
        self._output.show(self._sources.after(self._output.shown))
        # A body that is no reply of this API at all must not pass for a model's silence.
        is_a_reply = self.ended or not provider.require_end_marker
        message = self._message(provider.name, may_be_empty and is_a_reply)
        return Reply(message, provider.name, self.usage, self._truncated)

    def _pass_on_text(self) -> None:
        """The deltas of one read go on as one, which costs no more than each of them would."""
        if text := "".join(self._fresh_text):
            self._fresh_text.clear()
            self._output.text(text)

    def _pass_on_reasoning(self, delta: str) -> None:
        if delta:
            self._pass_on_text()
            self._output.reasoning(delta)

    def _on_frames(self, frames: list[bytes]) -> None:
        try:
            self._read_frames(frames)
        finally:
            self._pass_on_text()

    def _read_frames(self, frames: list[bytes]) -> None:
        for frame in frames:
            try:
                event = loads(frame)
            except Failure:
                if frame.strip() == b"[DONE]":
                    self._on_done()
                    continue
                if self.ended or not frame.strip():
                    continue
                raise
            if isinstance(event, dict):
                if event.get("error") or event.get("type") == "error":
                    raise classify(event)
                self._on_event(event)

    def _open_call(self, call: PartialCall) -> PartialCall:
        if len(self._calls) == MAX_CALLS:
            raise broken(f"the reply makes over {MAX_CALLS} tool calls")
        self._steps += 1
        self._calls.append(call)
        return call

    def _count_arguments(self, fragment: str) -> str:
        self._argument_chars += len(fragment)
        if self._argument_chars > MAX_ARGUMENT_CHARS:
            raise broken(f"tool arguments are over {MAX_ARGUMENT_CHARS} characters")
        return fragment

    def _message(self, provider: str, may_be_empty: bool) -> ModelMessage:
        text = self._output.shown
        if self._truncated:
            if text:
                return ModelMessage("assistant", text)
            if self._filtered:
                raise Failure(FailureKind.DECLINED, "a content filter stopped the reply")
            raise Failure(FailureKind.CUT_OFF, "the reply was stopped before any text")
        if self._output.calls and not self._calls:
            for name, arguments in self._output.calls:
                self._open_call(PartialCall("", name, [self._count_arguments(arguments)]))
            return ModelMessage("assistant", text, self._whole_calls())
        if text or self._calls:
            calls = self._whole_calls()
            return ModelMessage("assistant", text, calls, native=self._storable_native(provider))
        # It may have answered before its call, and have nothing to add.
        if may_be_empty or any(m.role == "assistant" and m.text.strip() for m in self._turn):
            return ModelMessage("assistant")
        raise Failure(FailureKind.EMPTY, "the reply has no text and no tool call")

    def _whole_calls(self) -> tuple[ToolCall, ...]:
        ids = {""}
        for call in self._calls:
            if not call.name:
                raise broken("a tool call has no name")
            if call.id in ids:
                call.id = portable_id(secrets.token_hex())
            ids.add(call.id)
        return tuple(call.whole() for call in self._calls)

    def _storable_native(self, provider: str) -> Native | None:
        if (data := self._native()) is None:
            return None
        try:
            return Native(provider, valid_value(data))
        except (ValueError, RecursionError):
            raise broken("the reply holds a value that JSON does not allow") from None


@dataclass(frozen=True, slots=True)
class Dialect:
    path: str
    body: Callable[[ModelRequest, ProviderSettings], Json]
    parser: type[ReplyParser]
    extras: Json
    """Parameters that are worth sending, and that some servers reject."""
    takes_earlier_reasoning: bool = True
    """Whether native data goes back after the end of its turn."""
    takes_pdfs: Callable[[ProviderSettings], bool] = lambda _: True

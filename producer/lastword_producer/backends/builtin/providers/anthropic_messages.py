"""Anthropic's Messages API."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from lastword_producer.backends.failures import Failure, FailureKind
from lastword_producer.backends.files import base64_of
from lastword_producer.backends.loose import arguments_object, as_arguments, as_count, as_text
from lastword_producer.backends.model_request import ModelRequest, ToolSpec
from lastword_producer.writing.tags import TagFilter
from lastword_shared.codec import Json, as_object, as_objects, as_string
from lastword_shared.model.messages import File, ModelMessage
from lastword_shared.platform.file_types import PDF
from lastword_shared.settings.providers import ProviderSettings
from .base import TokenCounts
from .parser import Dialect, PartialCall, ReplyParser

MAX_TOKENS = 16_000
"""The API has no default, and thinking counts against it."""

_INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_WHOLE = ("end_turn", "tool_use", "stop_sequence")


def _body(request: ModelRequest, settings: ProviderSettings) -> Json:
    turns: list[Json] = []
    for message in request.messages:
        role = "assistant" if message.role == "assistant" else "user"
        if not turns or turns[-1]["role"] != role:
            turns.append({"role": role, "content": []})
        turns[-1]["content"] += _blocks(message)
    return {
        "system": request.system or None,
        "messages": turns,
        "tools": [_tool(tool) for tool in request.tools] or None,
        "max_tokens": settings.max_tokens or MAX_TOKENS,
    }


def _tool(tool: ToolSpec) -> Json:
    return {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}


def _blocks(message: ModelMessage) -> list[Json]:
    if message.native:
        return list(message.native.data)
    text = [{"type": "text", "text": message.text}] if message.text.strip() else []
    parts = [*map(_file, message.files), *text]
    if message.role == "tool":
        result = {
            "tool_use_id": message.call_id,
            "content": parts if message.files else message.text,
        }
        return [{"type": "tool_result", "is_error": message.is_error, **result}]
    calls = [
        {"type": "tool_use", "id": c.id, "name": c.name, "input": arguments_object(c.arguments)}
        for c in message.calls
    ]
    return parts + calls


def _file(file: File) -> Json:
    source = {"type": "base64", "media_type": file.mime, "data": base64_of(file)}
    return {"type": "document" if file.mime == PDF else "image", "source": source}


@dataclass(slots=True)
class _Block:
    start: Json
    pieces: dict[str, list[str]] = field(default_factory=dict)
    call: PartialCall | None = None

    def add(self, name: str, piece: str) -> str:
        self.pieces.setdefault(name, []).append(piece)
        return piece

    def whole(self) -> Json:
        if self.call:
            arguments = arguments_object(self.call.whole().arguments) or {}
            return self.start | {"id": self.call.id, "input": arguments}
        return self.start | {
            name: as_string(self.start.get(name)) + "".join(pieces)
            for name, pieces in self.pieces.items()
        }


class _Parser(ReplyParser):
    def __init__(self, output: TagFilter, turn: Sequence[ModelMessage] = ()) -> None:
        super().__init__(output, turn)
        self._thinking = False
        self._blocks: list[_Block] = []
        self._by_index: dict[int, _Block] = {}

    def _on_body(self, body: Json) -> None:
        content = body.get("content")
        if isinstance(content, str):
            content = {"type": "text", "text": content}
        for block in as_objects(content):
            self._open(block)
        self._on_status(body.get("stop_reason"), body.get("usage"))

    def _on_event(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._on_delta(as_count(event.get("index")), as_object(event.get("delta")))
            case "content_block_start":
                block = self._open(as_object(event.get("content_block")))
                self._by_index[as_count(event.get("index"))] = block
            case "content_block_stop":
                self._thinking = False
            case "ping" if self._thinking:  # Thinking whose text is omitted shows no other sign.
                self._steps += 1
            case "message_start":
                self._on_status(None, as_object(event.get("message")).get("usage"))
            case "message_delta":
                reason = as_object(event.get("delta")).get("stop_reason")
                self._on_status(reason, event.get("usage"))
            case "message_stop":
                self.ended = True

    def _open(self, start: Json) -> _Block:
        block = _Block(start)
        self._blocks.append(block)
        self._steps += 1
        self._thinking = start.get("type") in ("thinking", "redacted_thinking")
        match start.get("type"):
            case "text":
                self._sources.add(start.get("citations"))
                self._text.write(as_text(start.get("text")))
            case "thinking":
                self._reasoning.write(as_text(start.get("thinking")))
            case "tool_use":
                call_id, name = as_string(start.get("id")), as_string(start.get("name"))
                block.call = self._open_call(PartialCall(call_id, name, source=start))
        return block

    def _on_delta(self, index: int, delta: Json) -> None:
        block = self._by_index.get(index)
        if block is None:
            block = self._blocks[-1] if self._blocks else self._open({"type": "text"})
        match delta.get("type"):
            case "text_delta":
                self._text.write(block.add("text", as_text(delta.get("text"))))
            case "thinking_delta":
                self._reasoning.write(block.add("thinking", as_text(delta.get("thinking"))))
            case "citations_delta":
                self._sources.add([delta.get("citation")])
            case "signature_delta":
                block.add("signature", as_string(delta.get("signature")))
            case "input_json_delta" if block.call:
                fragment = as_arguments(delta.get("partial_json"))
                block.call.arguments.append(self._count_arguments(fragment))

    def _on_status(self, stop_reason: Any, counts: Any) -> None:
        usage = as_object(counts)
        self.usage = TokenCounts(
            max(self.usage.input, sum(as_count(usage.get(name)) for name in _INPUT_COUNTS)),
            max(self.usage.output, as_count(usage.get("output_tokens"))),
            max(self.usage.cached, as_count(usage.get("cache_read_input_tokens"))),
        )
        if stop_reason == "refusal":
            raise Failure(FailureKind.DECLINED, "the stop reason is 'refusal'")
        if stop_reason:
            self.ended = True
            self._truncated = stop_reason not in _WHOLE

    def _on_end(self) -> None:
        for call in self._calls:
            if not any(call.arguments):
                call.arguments = [self._count_arguments(as_arguments(call.source.get("input")))]

    def _native(self) -> Any:
        if not self._calls:
            return None
        blocks = (block.whole() for block in self._blocks)
        # The API writes blank text blocks, and refuses to read them.
        return [b for b in blocks if b.get("type") != "text" or as_text(b.get("text")).strip()]


DIALECT = Dialect(
    "/v1/messages",
    _body,
    _Parser,
    extras={"cache_control": {"type": "ephemeral"}},
    # A thinking block is bound to all that precedes it, and that changes between turns.
    takes_earlier_reasoning=False,
)

"""OpenAI's Responses API, used without state on the server."""

from collections.abc import Sequence
from typing import Any

from lastword_producer.backends.failures import Failure, FailureKind, broken, classify
from lastword_producer.backends.files import data_url, paragraphs
from lastword_producer.backends.loose import as_arguments, as_count, as_text
from lastword_producer.backends.model_request import ModelRequest
from lastword_producer.writing.tags import TagFilter
from lastword_shared.codec import Json, as_object, as_objects, as_string
from lastword_shared.model.messages import File, ModelMessage
from lastword_shared.platform.file_types import PDF
from lastword_shared.settings.providers import ProviderSettings
from .base import TokenCounts
from .parser import Dialect, PartialCall, ReplyParser


def _body(request: ModelRequest, settings: ProviderSettings) -> Json:
    # Strict mode forbids optional arguments.
    tools = [{"type": "function", "strict": False, **tool.as_function} for tool in request.tools]
    return {
        "instructions": request.system or None,
        "input": [item for message in request.messages for item in _items(message)],
        "tools": tools or None,
        "max_output_tokens": settings.max_tokens,
        "store": False,
    }


def _items(message: ModelMessage) -> list[Json]:
    if message.native:
        return list(message.native.data)
    content: str | list[Json] = message.text
    if message.files:
        text = [{"type": "input_text", "text": message.text}] if message.text.strip() else []
        content = [*map(_file, message.files), *text]
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.call_id, "output": content}]
    said = [{"type": "message", "role": message.role, "content": content}]
    calls = [
        {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments}
        for c in message.calls
    ]
    return said + calls if message.text.strip() or message.files else calls


def _file(file: File) -> Json:
    if file.mime == PDF:
        return {"type": "input_file", "filename": file.name, "file_data": data_url(file)}
    return {"type": "input_image", "image_url": data_url(file)}


def _text_of(item: Json) -> str:
    refusals = (as_string(part.get("refusal")) for part in as_objects(item.get("content")))
    return as_text(item.get("content")) + "".join(refusals)


def _thought_of(item: Json) -> str:
    summary = map(as_text, as_objects(item.get("summary")))
    return as_text(item.get("content")) or paragraphs(*summary)


class _Parser(ReplyParser):
    """Deltas are for showing. Calls come from the finished items, which repeat everything."""

    def __init__(self, output: TagFilter, turn: Sequence[ModelMessage] = ()) -> None:
        super().__init__(output, turn)
        self._thinking = False
        self._items: list[Json] = []

    def _on_event(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self._text.write(as_text(event.get("delta")))
            case "response.reasoning_text.delta" | "response.reasoning_summary_text.delta":
                self._reasoning.write(as_text(event.get("delta")))
            case "response.reasoning_summary_part.added" if self._reasoning.chars:
                self._reasoning.write("\n\n")
            case "response.function_call_arguments.delta":
                self._count_arguments(as_string(event.get("delta")))
            case "response.output_item.added":
                self._steps += 1
                kind = as_object(event.get("item")).get("type")
                self._thinking = kind == "reasoning"
                if self._text.chars and kind == "message":
                    self._text.write("\n\n")
            case "keepalive" if self._thinking:  # Reasoning with no summary shows no other sign.
                self._steps += 1
            case "response.output_text.annotation.added":
                self._sources.add([event.get("annotation")])
            case "response.output_item.done":
                self._thinking = False
                self._items.append(as_object(event.get("item")))
            case "response.completed":
                self._on_body(as_object(event.get("response")))
            case "response.incomplete":
                self._on_body(as_object(event.get("response")) | {"status": "incomplete"})
            case "response.failed":
                raise classify(as_object(event.get("response")))

    def _on_body(self, body: Json) -> None:
        usage = as_object(body.get("usage"))
        self.usage = TokenCounts(
            as_count(usage.get("input_tokens")),
            as_count(usage.get("output_tokens")),
            as_count(as_object(usage.get("input_tokens_details")).get("cached_tokens")),
        )
        if (status := body.get("status")) in ("failed", "cancelled"):
            raise broken(f"the response's status is {status!r}")
        self._items = as_objects(body.get("output")) or self._items
        self._truncated = status not in ("completed", None)
        self._filtered = as_object(body.get("incomplete_details")).get("reason") == "content_filter"
        self.ended = True

    def _on_end(self) -> None:
        for item in self._of("message"):
            for part in as_objects(item.get("content")):
                self._sources.add(part.get("annotations"))
        if not self._reasoning.chars:
            self._reasoning.write(paragraphs(*map(_thought_of, self._of("reasoning"))))
        if not self._text.chars:
            self._text.write(paragraphs(*map(_text_of, self._of("message"))))
        if self._argument_chars and not (self._truncated or self._of("function_call")):
            raise Failure(FailureKind.UNFINISHED, "a tool call was begun and never finished")
        self._argument_chars = 0  # the items repeat what the deltas brought
        for item in self._of("function_call"):
            self._truncated |= item.get("status") == "incomplete"
            arguments = self._count_arguments(as_arguments(item.get("arguments")))
            call_id, name = as_string(item.get("call_id")), as_string(item.get("name"))
            self._open_call(PartialCall(call_id, name, [arguments], item))

    def _of(self, kind: str) -> list[Json]:
        return [item for item in self._items if item.get("type") == kind]

    def _native(self) -> Any:
        if not self._calls:
            # Of an answer, only the phases are wanted. An item's id would need its reasoning too.
            said = [(_text_of(item), item.get("phase")) for item in self._of("message")]
            kind = {"type": "message", "role": "assistant"}
            items = [kind | {"content": text, "phase": phase} for text, phase in said if text]
            return items if items and all(item["phase"] for item in items) else None
        for call in self._calls:
            call.source.update(call_id=call.id, arguments=call.whole().arguments)
        return self._items


DIALECT = Dialect("/responses", _body, _Parser, extras={"include": ["reasoning.encrypted_content"]})

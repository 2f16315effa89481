"""OpenAI's Responses API, used without state on the server."""

from typing import Any

from lastword_producer.providers.base import ModelRequest, ToolSpec, Usage
from lastword_producer.providers.dialect import Dialect
from lastword_producer.providers.failure import Failure, Kind, classify
from lastword_producer.providers.history import data_url
from lastword_producer.providers.loose import (
    Json,
    as_arguments,
    as_count,
    as_object,
    as_objects,
    as_string,
    as_text,
)
from lastword_producer.providers.parser import Call, Parser
from lastword_producer.providers.tags import TagFilter
from lastword_shared.protocol.messages import Message
from lastword_shared.settings.providers import ProviderSettings


def _body(request: ModelRequest, settings: ProviderSettings) -> Json:
    return {
        "instructions": request.system or None,
        "input": [item for message in request.messages for item in _items(message)],
        "tools": [_tool(tool) for tool in request.tools] or None,
        "max_output_tokens": settings.max_tokens,
        "store": False,
    }


def _tool(tool: ToolSpec) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "strict": False, **function}  # strict forbids optional arguments


def _items(message: Message) -> list[Json]:
    if message.native:
        return list(message.native.data)
    if message.role == "tool":
        return [
            {"type": "function_call_output", "call_id": message.call_id, "output": message.text}
        ]
    if message.files:
        images = [{"type": "input_image", "image_url": data_url(i)} for i in message.files]
        text = [{"type": "input_text", "text": message.text}] if message.text else []
        return [{"type": "message", "role": "user", "content": [*images, *text]}]
    said = [{"type": "message", "role": message.role, "content": message.text}]
    calls = [
        {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": call.arguments,
        }
        for call in message.calls
    ]
    return said + calls if message.text.strip() else calls


def _text_of(item: Json) -> str:
    refusals = (as_string(part.get("refusal")) for part in as_objects(item.get("content")))
    return as_text(item.get("content")) + "".join(refusals)


def _thought_of(item: Json) -> str:
    return as_text(item.get("content")) or "\n\n".join(
        map(as_text, as_objects(item.get("summary")))
    )


class _Parser(Parser):
    """Deltas are for showing. Calls come from the finished items, which repeat everything."""

    def __init__(self, output: TagFilter) -> None:
        super().__init__(output)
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
                if self._text.chars and as_object(event.get("item")).get("type") == "message":
                    self._text.write("\n\n")
            case "response.output_item.done":
                self._items.append(as_object(event.get("item")))
            case "response.completed":
                self._on_body(as_object(event.get("response")))
            case "response.incomplete":
                self._on_body(as_object(event.get("response")) | {"status": "incomplete"})
            case "response.failed":
                raise classify(as_object(event.get("response")))

    def _on_body(self, body: Json) -> None:
        usage = as_object(body.get("usage"))
        self.usage = Usage(
            as_count(usage.get("input_tokens")), as_count(usage.get("output_tokens"))
        )
        if (status := body.get("status")) in ("failed", "cancelled"):
            raise Failure(Kind.BROKEN, f"the response's status is {status!r}")
        self._items = as_objects(body.get("output")) or self._items
        self._truncated = status == "incomplete"
        self.ended = True

    def _on_end(self) -> None:
        if not self._reasoning.chars:
            self._reasoning.write(
                "\n\n".join(filter(None, map(_thought_of, self._of("reasoning"))))
            )
        if not self._text.chars:
            self._text.write("\n\n".join(filter(None, map(_text_of, self._of("message")))))
        if self._argument_chars and not (self._truncated or self._of("function_call")):
            raise Failure(Kind.UNFINISHED, "a tool call was begun and never finished")
        self._argument_chars = 0  # the items repeat what the deltas brought
        for item in self._of("function_call"):
            self._truncated |= item.get("status") == "incomplete"
            arguments = self._count_arguments(as_arguments(item.get("arguments")))
            call_id, name = as_string(item.get("call_id")), as_string(item.get("name"))
            self._open_call(Call(call_id, name, [arguments], item))

    def _of(self, kind: str) -> list[Json]:
        return [item for item in self._items if item.get("type") == kind]

    def _native(self) -> Any:
        for call in self._calls:
            call.source.update(call_id=call.id, arguments=call.whole().arguments)
        return self._items


DIALECT = Dialect("/responses", _body, _Parser, extras={"include": ["reasoning.encrypted_content"]})

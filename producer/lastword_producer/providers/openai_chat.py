"""OpenAI's Chat Completions, as the many compatible servers speak it."""

from typing import Any

from lastword_producer.providers.base import ModelRequest, ToolSpec, Usage
from lastword_producer.providers.dialect import Dialect
from lastword_producer.providers.failure import Failure, Kind
from lastword_producer.providers.history import data_url
from lastword_producer.providers.loose import (
    Json,
    arguments_object,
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

_REASONING_FIELDS = ("reasoning_content", "reasoning")
_MESSAGE_FIELDS = {"role", "content", "refusal", "tool_calls", "annotations", "audio", "index"}
_CALL_FIELDS = {"index", "id", "type", "function"}


def _body(request: ModelRequest, settings: ProviderSettings) -> Json:
    system = [{"role": "system", "content": request.system}] if request.system else []
    return {
        "messages": [*system, *map(_message, request.messages)],
        "tools": [_tool(tool) for tool in request.tools] or None,
        "max_completion_tokens" if settings.is_vendor else "max_tokens": settings.max_tokens,
    }


def _tool(tool: ToolSpec) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _message(message: Message) -> Json:
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    if message.files:
        images = [{"type": "image_url", "image_url": {"url": data_url(i)}} for i in message.files]
        text = [{"type": "text", "text": message.text}] if message.text else []
        return {"role": "user", "content": [*images, *text]}
    if not message.calls:
        return {"role": message.role, "content": message.text}
    native = message.native.data if message.native else {"message": {}, "calls": {}}
    calls = [
        {
            **native["calls"].get(call.id, {}),
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments},
        }
        for call in message.calls
    ]
    content = message.text or None
    return {**native["message"], "role": "assistant", "content": content, "tool_calls": calls}


def _starts_anew(call: Call, fragment: Json) -> bool:
    """Whether a fragment with a name is another call, where no id or index says so."""
    if not (call.arguments and call.arguments[-1].rstrip().endswith("}")):
        return False
    function = fragment["function"]
    if function["name"] == call.name and not as_arguments(function.get("arguments")).strip():
        return False
    return arguments_object("".join(call.arguments)) is not None


class _Parser(Parser):
    def __init__(self, output: TagFilter) -> None:
        super().__init__(output)
        self._by_index: dict[int, Call] = {}
        self._thoughts: dict[str, list[str]] = {}
        self._vendor_fields: Json = {}

    def _on_body(self, body: Json) -> None:
        self._on_event(body)

    def _on_event(self, event: Json) -> None:
        if usage := as_object(event.get("usage")):
            prompt, completion = usage.get("prompt_tokens"), usage.get("completion_tokens")
            self.usage = Usage(as_count(prompt), as_count(completion))
        choices = event.get("choices")
        if not (choices and isinstance(choices, list) and isinstance(choice := choices[0], dict)):
            return
        if isinstance(delta := choice.get("delta"), dict) and delta:
            self._on_delta(delta)
        elif not self.progress:  # after deltas, a whole message only repeats them
            self._on_message(as_object(choice.get("message")))
        if reason := choice.get("finish_reason"):
            if reason == "error":
                raise Failure(Kind.BROKEN, "the finish reason is 'error'")
            self.ended = True
            self._truncated |= reason in ("length", "max_tokens", "model_length", "content_filter")

    def _on_message(self, message: Json) -> None:
        self._on_delta(message | {"tool_calls": None})
        for whole in as_objects(message.get("tool_calls")):
            self._extend(self._open_call(Call()), whole)

    def _on_delta(self, delta: Json) -> None:
        content = delta.get("content")
        if len(delta) == 1 and isinstance(content, str):
            self._text.write(content)
            return
        self._on_vendor_fields(delta)
        for part in content if isinstance(content, list) else [content]:
            if isinstance(part, dict) and part.get("type") in ("thinking", "reasoning"):
                self._reasoning.write(as_text(part.get("thinking") or part.get("text")))
            else:
                self._text.write(as_text(part))
        self._text.write(as_string(delta.get("refusal")))
        for fragment in as_objects(delta.get("tool_calls")):
            self._extend(self._call_for(fragment), fragment)

    def _on_vendor_fields(self, delta: Json) -> None:
        thought = ""
        for name, value in delta.items():
            if not value or name in _MESSAGE_FIELDS:
                continue
            if name in _REASONING_FIELDS:  # a server that sends both says the same in each
                thought = as_text(value)
                self._thoughts.setdefault(name, []).append(thought)
            elif isinstance(value, list) and isinstance(self._vendor_fields.get(name), list):
                self._vendor_fields[name] += value
            else:
                self._vendor_fields[name] = value
        self._reasoning.write(thought)

    def _call_for(self, fragment: Json) -> Call:
        """An id outranks an index, which some servers leave out or never advance."""
        index, call_id = fragment.get("index"), as_string(fragment.get("id"))
        named = as_string(as_object(fragment.get("function")).get("name"))
        latest = self._calls[-1] if self._calls else None
        call = self._by_index.get(index) if isinstance(index, int) else latest
        if call_id and call and call.id not in ("", call_id):
            call = next((known for known in self._calls if known.id == call_id), None)
        if call is None and not named:
            call = latest
        if call is None or (named and _starts_anew(call, fragment)):
            call = self._open_call(Call())
        if isinstance(index, int):
            self._by_index[index] = call
        return call

    def _extend(self, call: Call, fragment: Json) -> None:
        function = as_object(fragment.get("function"))
        call.id = call.id or as_string(fragment.get("id"))
        call.name = call.name or as_string(function.get("name"))
        if arguments := as_arguments(function.get("arguments")):
            call.arguments.append(self._count_arguments(arguments))
        call.source |= {k: v for k, v in fragment.items() if v and k not in _CALL_FIELDS}

    def _native(self) -> Any:
        thoughts = {name: "".join(pieces) for name, pieces in self._thoughts.items()}
        calls = {call.id: call.source for call in self._calls if call.source}
        return {"message": self._vendor_fields | thoughts, "calls": calls}


DIALECT = Dialect(
    "/chat/completions", _body, _Parser, extras={"stream_options": {"include_usage": True}}
)

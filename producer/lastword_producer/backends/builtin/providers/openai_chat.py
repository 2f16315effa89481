"""OpenAI's Chat Completions, as the many compatible servers speak it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any
from urllib.parse import urlsplit

from lastword_producer.backends.failures import broken
from lastword_producer.backends.files import data_url
from lastword_producer.backends.loose import arguments_object, as_arguments, as_count, as_text
from lastword_producer.backends.model_request import ModelRequest
from lastword_producer.writing.tags import TagFilter
from lastword_shared.codec import Json, as_object, as_objects, as_string
from lastword_shared.model.messages import File, ModelMessage
from lastword_shared.platform.file_types import PDF
from lastword_shared.settings.providers import ProviderSettings
from .base import TokenCounts
from .parser import Dialect, PartialCall, ReplyParser
from .reasoning import ReasoningBlocks

_REASONING_FIELDS = ("reasoning_content", "reasoning")
_SIGNATURE_FIELDS = ("extra_content", "reasoning_details", "reasoning_opaque", "thinking_blocks")
_SENT_BACK = (*_REASONING_FIELDS, *_SIGNATURE_FIELDS)
"""Only these go back, as a server may refuse a field that it wrote itself."""
_WHOLE = ("stop", "tool_calls", "function_call")
_WHOLE_ELSEWHERE = ("eos", "eos_token", "stop_sequence", "end_turn", "tool_use")
"""The finish reasons of a complete reply, in OpenAI's words and in those of compatible servers."""


def _body(request: ModelRequest, settings: ProviderSettings) -> Json:
    system = [{"role": "system", "content": request.system}] if request.system else []
    return {
        "messages": [*system, *map(_message, _files_after_results(request.messages))],
        "tools": [{"type": "function", "function": t.as_function} for t in request.tools] or None,
        "max_completion_tokens" if settings.is_vendor else "max_tokens": settings.max_tokens,
    }


def _takes_pdfs(settings: ProviderSettings) -> bool:
    """Other servers may drop a part that they do not know, and say nothing."""
    return settings.is_vendor or urlsplit(settings.url).hostname == "openrouter.ai"


def _files_after_results(messages: Sequence[ModelMessage]) -> Iterator[ModelMessage]:
    """A tool's message holds only text here, so its files follow in a user's."""
    for role, group in groupby(messages, lambda message: message.role):
        run = list(group)
        files = tuple(file for message in run for file in message.files)
        if role == "tool" and files:
            yield from (replace(m, text=m.text or "(see the files below)", files=()) for m in run)
            yield ModelMessage("assistant", "(waiting for the files)")
            yield ModelMessage(
                "user", "[These are the files that the tools returned.]", files=files
            )
        else:
            yield from run


def _message(message: ModelMessage) -> Json:
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    if message.files:
        text = [{"type": "text", "text": message.text}] if message.text.strip() else []
        return {"role": "user", "content": [*map(_file, message.files), *text]}
    native = message.native.data if message.native else {"message": {}, "calls": {}}
    said = {**_known(native["message"]), "role": message.role, "content": message.text or None}
    if thinking := native.get("thinking"):
        text = [{"type": "text", "text": message.text}] if message.text.strip() else []
        said["content"] = [*thinking, *text]
    calls = [
        {
            **_known(native["calls"].get(call.id, {})),
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments},
        }
        for call in message.calls
    ]
    return said | {"tool_calls": calls} if calls else said


def _file(file: File) -> Json:
    if file.mime == PDF:
        return {"type": "file", "file": {"filename": file.name, "file_data": data_url(file)}}
    return {"type": "image_url", "image_url": {"url": data_url(file)}}


def _known(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value and name in _SENT_BACK}


def _starts_anew(call: PartialCall, fragment: Json) -> bool:
    """Whether a fragment with a name is another call, where no id or index says so."""
    if not (call.arguments and call.arguments[-1].rstrip().endswith("}")):
        return False
    function = fragment["function"]
    if function["name"] == call.name and not as_arguments(function.get("arguments")).strip():
        return False
    return arguments_object("".join(call.arguments)) is not None


def _usage(counts: Json) -> TokenCounts:
    cached = as_object(counts.get("prompt_tokens_details")).get("cached_tokens")
    return TokenCounts(
        as_count(counts.get("prompt_tokens")),
        as_count(counts.get("completion_tokens")),
        as_count(cached or counts.get("prompt_cache_hit_tokens")),
    )


class _Parser(ReplyParser):
    def __init__(self, output: TagFilter, turn: Sequence[ModelMessage] = ()) -> None:
        super().__init__(output, turn)
        self._counted_last = False
        self._by_index: dict[int, PartialCall] = {}
        self._thoughts: dict[str, list[str]] = {}
        self._details, self._thinking = ReasoningBlocks(), ReasoningBlocks()
        self._vendor_fields: Json = {}

    def _on_body(self, body: Json) -> None:
        self._on_event(body)

    def _on_event(self, event: Json) -> None:
        choices = event.get("choices")
        if usage := as_object(event.get("usage")):
            self.usage = _usage(usage)
        self._counted_last = bool(usage and self.usage.output and not choices)
        if "citations" in event or "search_results" in event:
            self._sources.add(event.get("citations"))
            self._sources.add(event.get("search_results"))
        if not (choices and isinstance(choices, list) and isinstance(choice := choices[0], dict)):
            return
        if isinstance(delta := choice.get("delta"), dict) and delta:
            self._on_delta(delta)
        elif not self.progress:  # after deltas, a whole message only repeats them
            self._on_message(as_object(choice.get("message")))
        if reason := choice.get("finish_reason"):
            if reason == "error":
                raise broken("the finish reason is 'error'")
            self.ended = True
            self._truncated |= str(reason).lower() not in _WHOLE + _WHOLE_ELSEWHERE
            self._filtered |= reason == "content_filter"

    def _on_done(self) -> None:
        # Snowflake gives no finish reason. A stream that broke off has no closing count either.
        self.ended |= self._counted_last

    def _on_message(self, message: Json) -> None:
        self._on_delta(message | {"tool_calls": None})
        for whole in as_objects(message.get("tool_calls")):
            self._extend(self._open_call(PartialCall()), whole)

    def _on_delta(self, delta: Json) -> None:
        content = delta.get("content")
        if len(delta) == 1 and isinstance(content, str):
            self._text.write(content)
            return
        self._on_vendor_fields(delta)
        self._sources.add(delta.get("annotations"))
        for part in content if isinstance(content, list) else [content]:
            if not isinstance(part, dict):
                self._text.write(as_text(part))
            elif part.get("type") == "thinking" and isinstance(part.get("thinking"), list):
                self._reasoning.write(self._thinking.add(part))
            elif part.get("type") in ("thinking", "reasoning"):
                self._reasoning.write(as_text(part.get("thinking") or part.get("text")))
            else:
                self._text.write(as_text(part))
        self._text.write(as_string(delta.get("refusal")))
        for fragment in as_objects(delta.get("tool_calls")):
            self._extend(self._call_for(fragment), fragment)

    def _on_vendor_fields(self, delta: Json) -> None:
        thought = detail = ""
        for name, value in _known(delta).items():
            if name in _REASONING_FIELDS:  # a server that sends both says the same in each
                thought = as_text(value)
                self._thoughts.setdefault(name, []).append(thought)
            elif name == "reasoning_details":
                detail = "".join(map(self._details.add, as_objects(value)))
            elif isinstance(value, list) and isinstance(self._vendor_fields.get(name), list):
                self._vendor_fields[name] += value
            else:
                self._vendor_fields[name] = value
        self._reasoning.write(thought or detail)

    def _call_for(self, fragment: Json) -> PartialCall:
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
            call = self._open_call(PartialCall())
        if isinstance(index, int):
            self._by_index[index] = call
        return call

    def _extend(self, call: PartialCall, fragment: Json) -> None:
        function = as_object(fragment.get("function"))
        call.id = call.id or as_string(fragment.get("id"))
        call.name = call.name or as_string(function.get("name"))
        if arguments := as_arguments(function.get("arguments")):
            call.arguments.append(self._count_arguments(arguments))
        call.source |= _known(fragment)

    def _native(self) -> Any:
        thoughts = {name: "".join(pieces) for name, pieces in self._thoughts.items()}
        calls = {call.id: call.source for call in self._calls if call.source}
        fields = self._vendor_fields | thoughts
        if details := self._details.as_details():
            fields["reasoning_details"] = details
        elif self._details:  # OpenRouter would make an unsigned block of the bare text.
            fields.pop("reasoning", None)
        native = {"message": fields, "calls": calls}
        if self._thinking:  # Mistral wants that of every reply.
            return native | {"thinking": self._thinking.as_chunks()}
        # DeepSeek wants the reasoning of an answer too, if tools led to it.
        after_tools = any(message.calls for message in self._turn)
        return native if self._calls or (fields and after_tools) else None


DIALECT = Dialect(
    "/chat/completions",
    _body,
    _Parser,
    extras={"stream_options": {"include_usage": True}},
    takes_pdfs=_takes_pdfs,
)

"""Our messages in AG-UI's form, and back. These functions are pure.

An agent that keeps its own copy of a conversation matches messages by their ids. So each message
keeps its id, and whatever else only that agent understands, as its native data.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence

from lastword_producer.backends.builtin.providers.history import base64_of, keep_files
from lastword_producer.backends.builtin.providers.loose import arguments_object, as_text
from lastword_shared.codec import Json, as_object, as_objects, as_string
from lastword_shared.decoding import valid_value
from lastword_shared.model.messages import File, ModelMessage, Native, ToolCall
from lastword_shared.model.wording import shorten
from lastword_shared.platform.file_types import PDF, PICTURE_TYPES

FAILED = "lastword.failed"
NO_RESULT = "The result of this call is not known."
_OPAQUE = ("name", "encryptedValue", "metadata")


def to_wire(turn: Sequence[ModelMessage], agent: str) -> Iterator[Json]:
    """One turn's messages. `agent` names the native data that may go with them."""
    for place, message in enumerate(turn):
        is_its_own = message.native is not None and message.native.provider == agent
        native = dict(message.native.data) if message.native and is_its_own else {}
        yield from native.pop("reasoning", ())
        extras = native.pop("calls", {})
        wire = {"id": f"{turn[0].turn_number}.{place}", "role": message.role} | native
        if message.role == "user":
            yield wire | _question(message, wire["id"])
        elif message.role == "tool":
            error = {"error": message.text} if message.is_error else {}
            yield wire | {"content": message.text, "toolCallId": message.call_id} | error
        else:
            calls = [_call(call) | extras.get(call.id, {}) for call in message.calls]
            yield wire | {"content": message.text} | ({"toolCalls": calls} if calls else {})


def from_wire(wire: Sequence[Json], agent: str, result_chars: int) -> list[ModelMessage]:
    """The agent's own messages. Those of a role that the history has no place for are left out."""
    messages: list[ModelMessage] = []
    reasoning: list[Json] = []
    for each in valid_value(wire):
        native = {"id": each["id"]} | _opaque(each)
        text, calls = as_text(each.get("content")), as_objects(each.get("toolCalls"))
        if each["role"] == "reasoning" and each.get("encryptedValue"):
            # Only a model that has signed its reasoning needs it back.
            reasoning.append(native | {"role": "reasoning", "content": text})
        elif each["role"] == "assistant" and (text or calls):
            extras = {call["id"]: _opaque(call) for call in calls if _opaque(call)}
            native |= {k: v for k, v in (("reasoning", reasoning), ("calls", extras)) if v}
            made = tuple(map(read_call, calls))
            messages.append(ModelMessage("assistant", text, made, native=Native(agent, native)))
            reasoning = []
        elif each["role"] == "tool":
            text, call = shorten(text, result_chars), each["toolCallId"]
            kept = Native(agent, native)
            messages.append(
                ModelMessage("tool", text, call_id=call, is_error=failed(each), native=kept)
            )
    return messages


def paired(
    turn: Sequence[ModelMessage], results: Mapping[str, str] | None = None
) -> list[ModelMessage]:
    """The turn with exactly one result straight after each call, as a model demands. A missing
    one is taken from `results`, by the id of its call."""
    replies: list[tuple[ModelMessage, dict[str, ModelMessage]]] = []
    unanswered: dict[str, dict[str, ModelMessage]] = {}
    for message in turn:
        if message.role != "tool":
            replies.append((message, {}))
            unanswered |= {call.id: replies[-1][1] for call in message.calls}
        elif message.call_id in unanswered:
            unanswered.pop(message.call_id)[message.call_id] = message
    whole = []
    for reply, found in replies:
        for call in reply.calls:
            text = (results or {}).get(call.id, NO_RESULT)
            found.setdefault(call.id, ModelMessage("tool", text, call_id=call.id, is_error=True))
        whole += [reply, *found.values()]
    return whole


def waiting_calls(turn: Sequence[ModelMessage]) -> dict[str, ToolCall]:
    """The calls that have no result, by their ids. Some models use one id in every reply."""
    calls: dict[str, ToolCall] = {}
    for message in turn:
        calls |= {call.id: call for call in message.calls}
        if message.role == "tool":
            calls.pop(message.call_id, None)
    return calls


def read_call(call: Json) -> ToolCall:
    function = as_object(call.get("function"))
    arguments = as_text(function.get("arguments")) or "{}"
    return ToolCall(call["id"], as_string(function.get("name")), arguments)


def failed(result: Json) -> bool:
    return bool(result.get("error") or as_object(result.get("metadata")).get(FAILED))


def _question(message: ModelMessage, name: str) -> Json:
    message = keep_files(message, (*PICTURE_TYPES, PDF))
    # A question changes when its photo is no longer kept. Under the same id, LangGraph would take
    # that for an edit, and answer the old question again.
    digest = hashlib.sha256(f"{len(message.files)} {message.text}".encode()).hexdigest()[:8]
    parts = [{"type": "text", "text": message.text}, *map(_part, message.files)]
    return {"id": f"{name}-{digest}", "content": parts if message.files else message.text}


def _part(file: File) -> Json:
    return {
        "type": "document" if file.mime == PDF else "image",
        "source": {"type": "data", "value": base64_of(file), "mimeType": file.mime},
        "metadata": {"filename": file.name},
    }


def _call(call: ToolCall) -> Json:
    """Arguments that were cut off would make a server refuse every later request."""
    is_whole = arguments_object(call.arguments) is not None
    function = {"name": call.name, "arguments": call.arguments if is_whole else "{}"}
    return {"id": call.id, "type": "function", "function": function}


def _opaque(wire: Json) -> Json:
    return {name: wire[name] for name in _OPAQUE if wire.get(name)}

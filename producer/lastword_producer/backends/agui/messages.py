"""Our messages in AG-UI's form and back, and how an agent's events build them up. No I/O.

An agent that keeps its own copy of a conversation matches messages by their ids. So each message
keeps its id, and whatever else only that agent understands, as its native data.
"""

import hashlib
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from lastword_producer.backends.files import base64_of, fit_files
from lastword_producer.backends.loose import arguments_object, as_text
from lastword_shared.codec import Json, as_object, as_objects, as_string
from lastword_shared.decoding import valid_value
from lastword_shared.model.messages import File, ModelMessage, Native, ToolCall
from lastword_shared.model.model_text import shorten
from lastword_shared.platform.file_types import PDF, PICTURE_TYPES
from .grammar import malformed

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
    message = fit_files(message, (*PICTURE_TYPES, PDF))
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


MOST_MESSAGES = 2000
"""So many messages and calls may be begun with no tool result between them, or lack a result."""
SNAPSHOT_MESSAGES = 40_000


class MessageBuilder:
    """They are in AG-UI's form, except that a text is the list of its pieces while it grows."""

    def __init__(self, messages: Iterable[Json], earlier: Container[str]) -> None:
        """`earlier` has the ids of the messages before these, which no snapshot may bring back."""
        self.messages, self._earlier = list(messages), earlier
        self._shown_before = {message["id"] for message in self.messages}
        self._taken: set[str] = set()
        self._growing: dict[tuple[str, str], Json] = {}
        """It has the messages and the calls that are open, by their role and their id."""
        self._overtaken: set[tuple[str, str]] = set()
        """Those of them that a result has followed."""

    def open_message(self, role: str, event: Json) -> None:
        """A message that is opened again goes on, unless a tool's result has come since."""
        name = event["messageId"]
        since = self.messages[self._after_last_result() :]
        message = next((m for m in since if (m["role"], m["id"]) == (role, name)), None)
        if message is None:
            message = {"id": self._unused(name), "role": role, "name": as_string(event.get("name"))}
            self.messages.append(message)
        message["content"] = [as_text(message.get("content"))]
        self._growing[role, name] = message
        self._overtaken.discard((role, name))

    def add_text(self, role: str, name: str, delta: str) -> bool:
        """Returns false if there is no such message of this role. What follows a tool's result is
        a message of its own, so that the history keeps the order in which things happened."""
        if (role, name) in self._overtaken:
            self.open_message(role, {"messageId": name})
        if message := self._growing.get((role, name)):
            message["content"].append(delta)
        return message is not None

    def open_call(self, event: Json) -> None:
        """A resumed run may announce again the call that it was interrupted at."""
        name = event["toolCallId"]
        call = self.waiting_calls().get(name)
        if call is None:
            call = {"id": name}
            if not (self.messages and self.messages[-1]["role"] == "assistant"):
                parent = self._unused(event.get("parentMessageId") or name)
                self.messages.append({"id": parent, "role": "assistant"})
            self.messages[-1].setdefault("toolCalls", []).append(call)
        call["function"] = {"name": event["toolCallName"], "arguments": []}
        self._growing["call", name] = call

    def add_arguments(self, name: str, delta: str) -> None:
        if call := self._growing.get(("call", name)):
            call["function"]["arguments"].append(delta)

    def annotate(self, event: Json) -> None:
        """Each event of a message or a call may add to its metadata, and the last value wins."""
        if event.get("metadata") and (growing := self._growing.get(_subject_of(event))):
            growing["metadata"] = as_object(growing.get("metadata"))
            growing["metadata"].update(event["metadata"])

    def close(self, event: Json) -> None:
        self.annotate(event)
        self._growing.pop(_subject_of(event), None)
        self._overtaken.discard(_subject_of(event))

    def add_result(self, event: Json) -> Json | None:
        """Returns the call that it answers. A model wants each result straight after its call."""
        if (call := self.waiting_calls().get(event["toolCallId"])) is None:
            return None
        self._overtaken = set(self._growing)
        makers = (
            n for n, m in enumerate(self.messages) for c in m.get("toolCalls", ()) if c is call
        )
        place = 1 + max(makers)
        while place < len(self.messages) and self.messages[place]["role"] == "tool":
            place += 1
        result = {name: event.get(name) for name in ("toolCallId", "content", "metadata")}
        self.messages.insert(
            place, {"id": self._unused(event["messageId"]), "role": "tool"} | result
        )
        return call

    def seal(self, name: str, encrypted: str) -> None:
        """Attaches what a model needs back with a message or a call."""
        for message in self.messages:
            for each in (message, *message.get("toolCalls", ())):
                if each["id"] == name:
                    each["encryptedValue"] = encrypted

    def replace(self, snapshot: list[Any]) -> None:
        """Takes what follows the question in a snapshot. The history is never rewritten."""
        messages = as_objects(snapshot)
        asked = max((n for n, m in enumerate(messages) if m.get("role") == "user"), default=-1)
        since = messages[asked + 1 :]
        if sum(1 + len(as_objects(m.get("toolCalls"))) for m in since) > SNAPSHOT_MESSAGES:
            raise malformed(f"a snapshot has over {SNAPSHOT_MESSAGES:,} new messages and calls")
        fresh = {m["id"]: m for m in map(_checked, since) if m["id"] not in self._earlier}
        growing = set(map(id, self._growing.values()))
        for message in self.messages:
            if any(id(each) in growing for each in (message, *message.get("toolCalls", ()))):
                fresh[message["id"]] = message
        self.messages, self._taken = list(fresh.values()), set()

    @property
    def is_growing(self) -> bool:
        return bool(self._growing)

    def take_complete(self, but_last: int) -> list[Json]:
        """Removes and returns the replies that no event can add to, each with its results."""
        replies: list[list[Json]] = []
        for before, message in pairwise([{"role": ""}, *self.messages]):
            if not replies or (message["role"] != "tool" and before["role"] != "reasoning"):
                replies.append([])
            replies[-1].append(message)
        is_open = set(map(id, (*self._growing.values(), *self.waiting_calls().values())))
        taken: list[Json] = []
        self.messages = []
        for place, reply in enumerate(replies):
            parts = (part for each in reply for part in (each, *each.get("toolCalls", ())))
            is_complete = place < len(replies) - but_last and is_open.isdisjoint(map(id, parts))
            (taken if is_complete else self.messages).extend(reply)
        self._taken.update(message["id"] for message in taken)
        return taken

    def waiting_calls(self) -> dict[str, Json]:
        """The calls that have no result, by their ids. Some models use one id in every reply."""
        calls: dict[str, Json] = {}
        for message in self.messages:
            calls |= {call["id"]: call for call in message.get("toolCalls", ())}
            if message["role"] == "tool":
                calls.pop(message["toolCallId"], None)
        return calls

    def drop_waiting_calls(self, but: Container[str]) -> None:
        dropped = {id(call) for name, call in self.waiting_calls().items() if name not in but}
        for message in self.messages:
            calls = message.get("toolCalls", ())
            if kept := [call for call in calls if id(call) not in dropped]:
                message["toolCalls"] = kept
            else:
                message.pop("toolCalls", None)

    def closing_words(self) -> list[str]:
        """The texts of the messages that this run has added after the last call or result."""
        words: list[str] = []
        for message in self.messages:
            if message["role"] == "tool" or message.get("toolCalls"):
                words = []
            elif message["role"] == "assistant" and message["id"] not in self._shown_before:
                words.append(as_text(message.get("content")))
        return [text for text in words if text]

    def _after_last_result(self) -> int:
        return max((n + 1 for n, m in enumerate(self.messages) if m["role"] == "tool"), default=0)

    def _unused(self, name: str) -> str:
        is_used = name in self._taken or any(message["id"] == name for message in self.messages)
        return f"{name}.{len(self._taken) + len(self.messages)}" if is_used else name


def _subject_of(event: Json) -> tuple[str, str]:
    """The role and the id of the message or the call that an event is about."""
    if event["type"].startswith("TOOL_CALL"):
        return "call", event["toolCallId"]
    role = "assistant" if event["type"].startswith("TEXT_MESSAGE") else "reasoning"
    return role, as_string(event.get("messageId"))


def _checked(message: Json) -> Json:
    calls = as_objects(message.get("toolCalls"))
    names = [message.get("id"), message.get("role"), *(call.get("id") for call in calls)]
    if message.get("role") == "tool":
        names.append(message.get("toolCallId"))
    if not all(isinstance(name, str) for name in names):
        raise malformed("a message of MESSAGES_SNAPSHOT lacks an id or a role")
    return message | {"toolCalls": calls}

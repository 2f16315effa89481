"""The messages that follow a question, as an agent's events build them up."""

from collections.abc import Container, Iterable
from typing import Any

from lastword_producer.backends.agui.grammar import malformed
from lastword_producer.backends.builtin.providers.loose import as_text
from lastword_shared.codec import Json, as_object, as_objects, as_string

MOST_MESSAGES = 2000
"""One run may have so many messages and calls."""


class MessageBuilder:
    """They are in AG-UI's form, except that a text is the list of its pieces while it grows."""

    def __init__(self, messages: Iterable[Json], earlier: Container[str]) -> None:
        """`earlier` has the ids of the messages before these, which no snapshot may bring back."""
        self.messages, self._earlier = list(messages), earlier
        self._shown_before = {message["id"] for message in self.messages}
        self._growing: dict[tuple[str, str], Json] = {}
        """It has the messages and the calls that are open, by their role and their id."""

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

    def add_text(self, role: str, name: str, delta: str) -> bool:
        """Returns false if there is no such message of this role."""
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

    def add_result(self, event: Json) -> Json | None:
        """Returns the call that it answers. A model wants each result straight after its call."""
        if (call := self.waiting_calls().get(event["toolCallId"])) is None:
            return None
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
        if sum(1 + len(as_objects(m.get("toolCalls"))) for m in since) > 2 * MOST_MESSAGES:
            raise malformed(f"a snapshot has over {2 * MOST_MESSAGES:,} new messages and calls")
        fresh = {m["id"]: m for m in map(_checked, since) if m["id"] not in self._earlier}
        growing = set(map(id, self._growing.values()))
        for message in self.messages:
            if any(id(each) in growing for each in (message, *message.get("toolCalls", ()))):
                fresh[message["id"]] = message
        self.messages = list(fresh.values())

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
        is_used = any(message["id"] == name for message in self.messages)
        return f"{name}.{len(self.messages)}" if is_used else name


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

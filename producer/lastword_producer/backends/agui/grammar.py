"""Checks the order and the shape of a stream's events, and spells out its shorthands."""

import re
from collections.abc import Iterator
from typing import Any

from lastword_producer.backends.failures import Failure, broken
from lastword_shared.codec import Json
from .pauses import is_from_agno

KEEP_ALIVE = "lastword.working"
MOST_OPEN = 1000
ID_CHARACTERS = 4000

# Each of these is opened, perhaps added to, and closed, under the id in the field that is named.
_BRACKETS = (
    ("messageId", "TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_END"),
    ("messageId", "REASONING_MESSAGE_START", "REASONING_MESSAGE_CONTENT", "REASONING_MESSAGE_END"),
    ("toolCallId", "TOOL_CALL_START", "TOOL_CALL_ARGS", "TOOL_CALL_END"),
    ("messageId", "REASONING_START", "", "REASONING_END"),
    ("stepName", "STEP_STARTED", "", "STEP_FINISHED"),
    ("subagentRunId", "SUBAGENT_STARTED", "", "SUBAGENT_FINISHED"),
    ("subagentRunId", "SUBAGENT_STARTED", "", "SUBAGENT_ERROR"),
)
_BRACKET_OF = {kind: bracket for bracket in _BRACKETS for kind in bracket[1:] if kind}
_CHUNKS = {bracket[1].replace("START", "CHUNK"): bracket for bracket in _BRACKETS[:3]}
# Any other event ends the chunks of the agent or subagent that sends it.
_ENDS_ALL_CHUNKS = ("RUN_STARTED", "RUN_FINISHED", "RUN_ERROR", "MESSAGES_SNAPSHOT")
_ENDS_NO_CHUNKS = ("ACTIVITY_SNAPSHOT", "ACTIVITY_DELTA", "REASONING_ENCRYPTED_VALUE")

_FIELDS: dict[str, dict[str, Any]] = {
    **{kind: {bracket[0]: str} for kind, bracket in _BRACKET_OF.items()},
    **{bracket[2]: {bracket[0]: str, "delta": str} for bracket in _CHUNKS.values()},
    **{kind: {bracket[0]: str | None, "delta": str | None} for kind, bracket in _CHUNKS.items()},
    "RUN_STARTED": {},
    "RUN_FINISHED": {"outcome": dict | None},
    "RUN_ERROR": {"message": str},
    "TEXT_MESSAGE_START": {"messageId": str, "role": str | None},
    "TOOL_CALL_START": {"toolCallId": str, "toolCallName": str, "parentMessageId": str | None},
    "TOOL_CALL_RESULT": {"messageId": str, "toolCallId": str, "content": str | list},
    "SUBAGENT_STARTED": {"subagentRunId": str, "name": str},
    "REASONING_ENCRYPTED_VALUE": {"entityId": str, "encryptedValue": str},
    "STATE_SNAPSHOT": {},
    "STATE_DELTA": {"delta": list},
    "MESSAGES_SNAPSHOT": {"messages": list},
    "ACTIVITY_SNAPSHOT": {},
    "ACTIVITY_DELTA": {},
    "CUSTOM": {"name": str},
}
"""The types that are read, and the fields that they must have. Any other event is skipped."""
_COMMON_FIELDS: dict[str, Any] = {"subagentRunId": str | None, "metadata": dict | None}
_RETIRED_REASONING = re.compile("THINKING_TEXT_MESSAGE_(START|CONTENT|END)")


def malformed(problem: str) -> Failure:
    return broken(f"the stream is malformed: {problem}")


class Grammar:
    def __init__(self, midway: bool = False) -> None:
        """A stream that begins `midway` may end steps and subagents that it has not begun."""
        self._state, self._is_midway = "running" if midway else "new", midway
        self._open: dict[tuple[str, str, str | None], str | None] = {}
        """It has the subagent that opened each message, call or step."""
        self._chunked: dict[str | None, Json] = {}
        """It has, by subagent, the start of the message or call that chunks are being added to."""
        self._thoughts = 0

    def read(self, event: object) -> Iterator[Json]:
        """Yields the events that this one stands for. Raises a Failure if it breaks a rule."""
        if not (isinstance(event, dict) and isinstance(event.get("type"), str)):
            raise malformed("an event has no type")
        if retired := _RETIRED_REASONING.fullmatch(event["type"]):
            self._thoughts += retired[1] == "START"
            current = f"REASONING_MESSAGE_{retired[1]}"
            event = event | {"type": current, "messageId": f"thought-{self._thoughts}"}
        kind = event["type"]
        # To run a finished answer again for what trails it would repeat its effects.
        trails = self._state == "ended" and kind not in ("RUN_STARTED", "RUN_ERROR")
        only_keeps_alive = self._state == "new" and event.get("name") == KEEP_ALIVE
        if is_from_agno(event):
            yield event
        if kind not in _FIELDS or trails or only_keeps_alive:
            return
        _check_fields(event)
        for each in self._spelt_out(event):
            self._check_order(each)
            yield each

    def _spelt_out(self, event: Json) -> Iterator[Json]:
        owner = event.get("subagentRunId")
        if event["type"] not in _CHUNKS:
            if event["type"] not in _ENDS_NO_CHUNKS:
                for each in list(self._chunked) if event["type"] in _ENDS_ALL_CHUNKS else [owner]:
                    yield from self._end_chunks(each)
            yield event
            return
        field, start, content, _ = _CHUNKS[event["type"]]
        if (opened := self._continued_by(event)) is None:
            yield from self._end_chunks(owner)
            opened = self._chunked[owner] = event | {"type": start}
            _check_fields(opened)
            yield opened
        for name, usual in (("role", "assistant"), ("toolCallName", None)):
            if event.get(name) not in (None, opened.get(name) or usual):
                raise malformed(f"a chunk changes its {name}")
        if (delta := event.get("delta") or "") or event.get("metadata"):
            piece = {"type": content, field: opened[field], "delta": delta}
            yield event | piece | _owner_of(opened)

    def _continued_by(self, chunk: Json) -> Json | None:
        """A chunk that names no subagent is the agent's own if it can be, or else anyone's."""
        field, start, _, _ = _CHUNKS[chunk["type"]]
        owner = chunk.get("subagentRunId")
        fitting = {
            sender: opened
            for sender, opened in self._chunked.items()
            if opened["type"] == start and chunk.get(field) in (None, opened[field])
        }
        if owner or owner in fitting:
            return fitting.get(owner)
        if len(fitting) > 1:
            raise malformed("a chunk could belong to several subagents")
        return next(iter(fitting.values()), None)

    def _end_chunks(self, owner: str | None) -> Iterator[Json]:
        if opened := self._chunked.pop(owner, None):
            field, _, _, end = _BRACKET_OF[opened["type"]]
            yield {"type": end, field: opened[field]} | _owner_of(opened)

    def _check_order(self, event: Json) -> None:
        kind = event["type"]
        if kind == "RUN_ERROR":
            self._state = "ended"
            self._open.clear()
        elif kind == "RUN_STARTED":
            if self._state == "running":
                raise malformed("RUN_STARTED came within a run")
            self._state = "running"
        elif self._state != "running":
            raise malformed(f"{kind} came before RUN_STARTED")
        elif kind == "RUN_FINISHED":
            for start, _, _ in self._open:
                raise malformed(f"RUN_FINISHED came while a {start} was open")
            self._state = "ended"
        elif kind in _BRACKET_OF:
            self._check_bracket(event)

    def _check_bracket(self, event: Json) -> None:
        kind, owner = event["type"], event.get("subagentRunId")
        field, start, content, _ = _BRACKET_OF[kind]
        # Only the names of steps may recur from one subagent to another.
        key = start, event[field], owner if field == "stepName" else None
        if kind == start:
            if key in self._open:
                raise malformed(f"{kind} came twice for one id")
            if len(self._open) == MOST_OPEN or len(event[field] + (owner or "")) > ID_CHARACTERS:
                raise malformed(f"over {MOST_OPEN:,} things are open, or an id is too long")
            self._open[key] = owner
        elif key not in self._open:
            if content or not self._is_midway:
                raise malformed(f"{kind} came without its {start}")
        elif owner not in (None, self._open[key]):
            raise malformed(f"{kind} names another subagent than its {start}")
        elif kind != content:
            del self._open[key]


def _check_fields(event: Json) -> None:
    for name, kind in (_COMMON_FIELDS | _FIELDS[event["type"]]).items():
        if not isinstance(event.get(name), kind):
            raise malformed(f"{event['type']} has no valid {name}")


def _owner_of(event: Json) -> Json:
    return {"subagentRunId": event.get("subagentRunId")}

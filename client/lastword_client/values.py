"""The plain values that the client takes and returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

Json = dict[str, Any]
Status = Literal["done", "stopped", "truncated", "failed"]
ToolState = Literal["running", "done", "failed"]


@dataclass(frozen=True, slots=True)
class File:
    name: str
    data: bytes = field(repr=False)
    mime: str = "application/octet-stream"


@dataclass(frozen=True, slots=True)
class Final:
    """How a turn ended, and all its text."""

    status: Status
    text: str
    answered_in: str = ""
    """A message that steered an answer has no text of its own, and names that answer's turn."""


@dataclass(frozen=True, slots=True)
class Approval:
    """An agent has paused until a person decides."""

    id: str
    message: str
    call: str = ""
    """The id of the tool call that waits, if it is one."""


@dataclass(frozen=True, slots=True)
class Scheduled:
    """A turn that waits for its time."""

    turn: str
    chat: str
    at: datetime
    kind: Literal["message", "question"]
    preview: str
    """The start of its text."""


@dataclass(frozen=True, slots=True)
class Event:
    """One event of a chat. docs/events.md lists the types and their fields."""

    id: str
    turn: str
    type: str
    text: str = ""
    final: Final | None = None
    fields: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """All that the server sent, such as a tool's `name` and `state`."""

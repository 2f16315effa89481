"""The plain values that the client takes and returns, and its errors. None quotes the token."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal


class LastwordError(Exception):
    """The base of them all."""


class Refused(LastwordError):
    """The server refused the request. `code` is one of those in docs/http-api.md."""

    def __init__(self, code: str, message: str, turn: str | None = None) -> None:
        super().__init__(code, message, turn)  # a task queue pickles an error by its arguments
        self.code, self.message, self.turn = code, message, turn

    def __str__(self) -> str:
        return self.message


class Unavailable(LastwordError):
    """The server cannot be reached, or cannot store anything now. Try again with the same key."""


class UnreadableStream(LastwordError, ValueError):
    """What was given as a stream is of no kind that lastword knows."""


class DeadLetter(LastwordError):
    """Delivery gave the turn up. It keeps its text, and can be replayed."""

    def __init__(self, turn: str, reason: str) -> None:
        super().__init__(turn, reason)
        self.turn, self.reason = turn, reason

    def __str__(self) -> str:
        return f"turn {self.turn} was not delivered, and is in the dead letters: {self.reason}"


Json = dict[str, Any]
Status = Literal["done", "stopped", "truncated", "failed"]
ToolState = Literal["running", "done", "failed"]


@dataclass(frozen=True, slots=True)
class File:
    name: str
    data: bytes = field(repr=False)
    mime: str = "application/octet-stream"


@dataclass(frozen=True, slots=True)
class Link:
    label: str
    url: str


@dataclass(frozen=True, slots=True)
class Offers:
    """What a turn offers under its text."""

    links: tuple[Link, ...] = ()
    suggestions: tuple[str, ...] = ()
    """A press of one asks it as the question of whoever pressed."""
    feedback: bool | None = None
    """Whether it has thumbs. With None, an agent's answer has them if its account says so."""


@dataclass(frozen=True, slots=True)
class Final:
    """How a turn ended, and all its text."""

    status: Status
    text: str
    answered_in: str = ""
    """A message that steered an answer has no text of its own, and names that answer's turn."""
    offers: Offers = Offers()
    notice: str = field(default="", compare=False)
    """A line that the chat shows after the text, such as that a daily cap is reached."""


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
    """For one that recurs, it is the next time."""
    kind: Literal["message", "question"]
    preview: str
    """The start of its text."""
    cron: str | None = None
    time_zone: str | None = None
    owner: str | None = None
    setting: str | None = None
    """The name of the entry of `schedules` that it is."""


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


@dataclass(frozen=True, slots=True)
class Decision:
    outcome: Literal["answered", "expired", "cancelled"]
    choice: str
    """It is the id of the choice, if one was made."""
    text: str
    """It is the answer, if that was given in words."""
    by_id: str
    by_name: str
    at: float


@dataclass(frozen=True, slots=True)
class Prompt:
    id: str
    chat: str
    text: str
    detail: str
    choices: Mapping[str, str]
    """The labels, by their ids."""
    expires_at: float
    decision: Decision | None

"""What a model is asked, and roughly how much of its context that takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from lastword_shared.codec import Json
from lastword_shared.model.messages import ModelMessage

_MESSAGE_CHARS = 20  # A chat template spends a few tokens on each message.
FILE_CHARS = 4000  # An image costs about as much as this much text.


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema of type object."""

    @property
    def as_function(self) -> Json:
        return {"name": self.name, "description": self.description, "parameters": self.parameters}


@dataclass(frozen=True, slots=True)
class ModelRequest:
    system: str
    messages: Sequence[ModelMessage]
    """The current turn: its question, and everything since."""
    tools: Sequence[ToolSpec] = ()
    earlier: Sequence[Sequence[ModelMessage]] = ()
    """The turns before it, oldest first. A provider is sent as many as it can take."""
    may_be_empty: bool = False
    """Whether a whole reply with no text and no call is an answer, and no failure."""
    conversation: str = ""
    turn: str = ""
    """These two name the conversation and the turn, for a provider that is set to be told."""


def size(request: ModelRequest) -> int:
    """Roughly how much of a model's context the conversation takes, in characters."""
    return sum(map(message_size, chain(*request.earlier, request.messages)))


def message_size(message: ModelMessage) -> int:
    arguments = sum(len(call.arguments) for call in message.calls)
    files = sum(len(file.text) or FILE_CHARS for file in message.files)
    pages = FILE_CHARS * sum(len(file.shown_pages) for file in message.files)
    return _MESSAGE_CHARS + len(message.text) + arguments + files + pages

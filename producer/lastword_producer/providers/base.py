"""What the agent asks of a model, and what it gets back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from lastword_shared.protocol.messages import Message


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema of type object."""


@dataclass(frozen=True, slots=True)
class Request:
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()


@dataclass(frozen=True, slots=True)
class Usage:
    input: int = 0
    output: int = 0


@dataclass(frozen=True, slots=True)
class Reply:
    message: Message
    """The assistant's message: the text that the sink holds, and any tool calls."""
    provider: str
    usage: Usage = Usage()
    truncated: bool = False


class Sink(Protocol):
    """Takes a reply as it is written. Whatever it raises passes through the chain unchanged."""

    def text(self, delta: str) -> None: ...

    def reasoning(self, delta: str) -> None: ...

    def reset(self) -> None:
        """Withdraw all the text and reasoning of this reply."""


class NoReply(Exception):
    """Every provider failed. The message is for the log and the operator, never for a chat."""


class ContextOverflow(NoReply):
    """The request is too long for the model; a shorter one may work."""

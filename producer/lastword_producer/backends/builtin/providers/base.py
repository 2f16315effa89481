"""What the agent asks of a model, and what it gets back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lastword_producer.backends.builtin.providers.failure import FailureKind
from lastword_shared.codec import Json
from lastword_shared.model.messages import ModelMessage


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


@dataclass(frozen=True, slots=True)
class TokenCounts:
    input: int = 0
    output: int = 0
    cached: int = 0
    """The part of `input` that the provider read from its prompt cache."""


@dataclass(frozen=True, slots=True)
class Reply:
    message: ModelMessage
    """The assistant's message: the text that the sink holds, and any tool calls."""
    provider: str
    usage: TokenCounts = TokenCounts()
    truncated: bool = False
    repairs: tuple[str, ...] = ()
    """How the request had to be changed before the provider took it, in words for an operator."""


class NoReply(Exception):
    """Every provider failed. The message is for the log and the operator, never for a chat."""

    def __init__(self, detail: str, kind: FailureKind, retry_after: float = 0) -> None:
        super().__init__(detail)
        self.kind = kind
        """If any provider's fault is passing, this is that fault."""
        self.retry_after = retry_after
        """Seconds until some provider is worth asking again, or 0 if nobody knows."""

    @property
    def notice(self) -> str:
        return f"⚠️ {self.kind.cause} {self.kind.remedy}"

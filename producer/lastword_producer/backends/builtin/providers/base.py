"""Whose a provider is, and what the chain gives back: a reply, or the reason that there is none."""

from dataclasses import dataclass

from lastword_producer.backends.failures import FailureKind
from lastword_shared.model.messages import ModelMessage
from lastword_shared.settings.guard import Guard


@dataclass(frozen=True, slots=True)
class Customer:
    """Marks a provider that an account has brought, which gets nothing of the operator's."""

    guard: Guard | None


def label_of(provider: str, customer: Customer | None) -> str:
    """What the metrics call a provider. Customers could otherwise make labels without end."""
    return "own" if customer else provider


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

"""What every kind of stream is read as, and the base of the readers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from lastword_client.values import Approval, Status, ToolState, UnreadableStream


@dataclass(frozen=True, slots=True)
class Text:
    delta: str
    from_model: bool = True
    """A model's own text may hold marks such as <think>, which the server takes out."""


@dataclass(frozen=True, slots=True)
class Reasoning:
    delta: str


@dataclass(frozen=True, slots=True)
class ToolStatus:
    name: str
    state: ToolState
    call: str
    detail: str = ""
    """The arguments of a tool that starts, or the result of one that ends. No chat shows it."""
    title: str = ""
    """A served agent's list of steps shows this line after the name."""


@dataclass(frozen=True, slots=True)
class Unfinished:
    """The stream ended, and its answer is not whole."""

    status: Status


Piece = Text | Reasoning | ToolStatus | Approval | Unfinished


class Reader:
    """Reads one stream. This base reads strings, and each subclass one library's events.

    No library is imported, so its events are known by their fields.
    """

    def read(self, item: Any) -> Iterator[Piece]:
        if not isinstance(item, str | None):  # an SDK's `delta.content` is often None
            raise unreadable(item)
        yield Text(item or "", from_model=False)

    def finish(self) -> Iterator[Piece]:
        yield from ()


def unreadable(item: object) -> UnreadableStream:
    return UnreadableStream(
        f"the stream gave a {type(item).__name__}: it must give only strings, or only the events "
        "of one of openai, anthropic, litellm, pydantic-ai, LangGraph and the OpenAI Agents SDK"
    )


def text_in(content: Any) -> str:
    """The text of a string, of a part such as {"text": ...}, or of a list of those."""
    if isinstance(content, list):
        return "".join(map(text_in, content))
    if isinstance(content, dict):
        return text_in(content.get("text"))
    return content if isinstance(content, str) else ""

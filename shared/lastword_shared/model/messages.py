"""The conversation as the agent keeps it, in no provider's format."""

from dataclasses import dataclass, field
from typing import Any, Literal

from .events import Media


@dataclass(frozen=True, slots=True)
class File:
    """An image or a document, from a user or from a tool."""

    name: str
    data: bytes = field(repr=False)
    mime: str = "application/octet-stream"
    text: str = field(default="", repr=False)
    """A document's extracted text, which a model that cannot take the file gets in its place."""


@dataclass(frozen=True, slots=True)
class Photo:
    """Where a question's picture is stored, for as long as its turn keeps its files."""

    turn: str
    media: Media
    size: int


@dataclass(frozen=True, slots=True)
class Document:
    """A question's PDF or long text. It is whole for as long as its turn keeps its files."""

    turn: str
    media: Media
    size: int
    """The bytes that go to a model, which are none for a text."""
    length: int
    """The characters of its text."""
    excerpt: str = field(repr=False)
    """The start of its text, or all of it, which lasts as long as the history."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """JSON, as the model wrote it; it may be malformed."""


@dataclass(frozen=True, slots=True)
class Native:
    """What one provider needs back unchanged, such as signed thinking. No other may see it."""

    provider: str
    data: Any


@dataclass(frozen=True, slots=True)
class ModelMessage:
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    """On a tool's message, the call that it answers."""
    is_error: bool = False
    native: Native | None = None
    files: tuple[File, ...] = ()
    """On a user's or a tool's message. They are attached for a request, and never stored in it."""
    photos: tuple[Photo, ...] = ()
    """On a question, the pictures that came with it. A follow-up gets them again from there."""
    turn_number: int = 0
    """On a question in the history, how many turns came before it in the conversation."""
    turn: str = ""
    """On a question in the history, the turn that asked it, by which a retry finds it."""
    documents: tuple[Document, ...] = ()
    """On a question, the documents that came with it and are not part of its text."""
    people: tuple[str, ...] = ()
    """On a question in the history, the ids of all whose words it holds, for erasing them."""

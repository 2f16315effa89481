"""The conversation as the agent keeps it, in no provider's format."""

from dataclasses import dataclass, field, replace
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
    pages: "tuple[File, ...]" = field(default=(), repr=False)
    """The pictures that such a model gets too: a scan's pages, or the parts of a long picture.
    Each is named as in "page 3". One that is past a limit has no bytes."""
    note: str = field(default="", repr=False)
    """What a model is told beside the file itself, such as the values of a form."""

    @property
    def shown_pages(self) -> "tuple[File, ...]":
        return tuple(page for page in self.pages if page.data)

    def with_pages(self, most: int) -> "File":
        """The file with no bytes in the pages after the first so many."""
        rest = (replace(page, data=b"") for page in self.pages[most:])
        return replace(self, pages=(*self.pages[:most], *rest))


@dataclass(frozen=True, slots=True)
class Photo:
    """Where a question's picture is stored, for as long as its turn keeps its files."""

    turn: str
    media: Media
    size: int
    is_prepared: bool = False
    """Whether a model gets a copy that was scaled or converted, and never the file itself."""
    pages: int = 0
    """So many of its pages or parts go to a model."""


@dataclass(frozen=True, slots=True)
class Document:
    """A question's PDF or long document. It is whole for as long as its turn keeps its files."""

    turn: str
    media: Media
    size: int
    """The bytes that go to a model, which are none for a text."""
    length: int
    """The characters of its text."""
    excerpt: str = field(repr=False)
    """The start of its text, or all of it, which lasts as long as the history."""
    pages: int = 0
    """So many of its pages go to a model as pictures."""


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

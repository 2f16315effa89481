"""The content of one message, and the rules that a platform sets for it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

Markup = Literal["spans", "markdown", "plain"]
"""`spans`: rendered text with formatting beside it. `markdown`: the source, mended for a platform
that renders it, with code fences closed and reopened across pages. `plain`: the source, cut."""

Style = Literal[
    "bold",
    "italic",
    "strikethrough",
    "code",
    "pre",
    "text_link",
    "blockquote",
    "expandable_blockquote",
]


def utf16_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le")) // 2


def utf8_length(text: str) -> int:
    return len(text.encode())


@dataclass(frozen=True, slots=True)
class Span:
    """Formatting for `text[start:end]`, in code points."""

    style: Style
    start: int
    end: int
    detail: str = ""
    """The URL of a link, or the language of a code block."""


@dataclass(frozen=True, slots=True)
class Button:
    label: str
    """It is one line of plain text, of at most 64 characters."""
    value: str
    """A press brings this back. It has at most 52 bytes of `[A-Za-z0-9:-]`, and no other button
    has the same."""


@dataclass(frozen=True, slots=True)
class Body:
    text: str
    spans: tuple[Span, ...] = ()
    markup: Markup = "plain"
    buttons: tuple[Button, ...] = ()
    """There are at most ten. An edit to a body with none must remove those that the message has."""


@dataclass(frozen=True, slots=True)
class Layout:
    markup: Markup
    limit: int
    measure: Callable[[str], int] = utf16_length
    """The size that the platform will count, after any escaping that its adapter does."""
    max_spans: int = 100

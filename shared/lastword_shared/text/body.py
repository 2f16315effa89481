"""The content of one message, a platform's rules for it, and how it is cut and joined."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal

from lastword_shared.model.address import Person
from lastword_shared.model.offers import Link

Markup = Literal["spans", "blocks", "markdown", "plain"]
"""`spans`: rendered text with formatting beside it. `blocks`: the same, from which `blocks_of`
gives headings, lists, code and tables. `markdown`: the source, mended for a platform that renders
it, with code fences closed and reopened across pages. `plain`: the source, cut."""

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
    kind: Literal["choice", "suggestion", "feedback"] = "choice"


@dataclass(frozen=True, slots=True)
class Body:
    text: str
    spans: tuple[Span, ...] = ()
    markup: Markup = "plain"
    buttons: tuple[Button, ...] = ()
    """There are at most ten. An edit to a body with none must remove those that the message has."""
    links: tuple[Link, ...] = ()
    """At most five buttons that open an address. They stand above the others."""
    mentions: tuple[Person, ...] = ()
    """The people whom the adapter names before the text, so that the platform alerts them. The
    page has room for each one's id and name, and 8 more. Nothing in `text` may alert anyone."""
    is_status: bool = False
    """Whether it only says what is going on, as a list of steps does."""


@dataclass(frozen=True, slots=True)
class Layout:
    markup: Markup
    limit: int
    measure: Callable[[str], int] = utf16_length
    """The size that the platform will count, after any escaping that its adapter does."""
    max_spans: int = 100


# A platform may delete these or turn them into spaces, and refuse a message that has no others.
_RANGES = ((0x00, 0x20), (0x2000, 0x200F), (0x2028, 0x202F), (0xE0000, 0xE007F))
_INVISIBLE = "\x85\xa0\u030a\u0333\u033f\u1680\u180e\u205f\u2060\u2800\u3000\ufeff\ufffc"
_INVISIBLE += "".join(chr(code) for first, last in _RANGES for code in range(first, last + 1))
_BLOCK_STYLES = ("pre", "blockquote")


def is_blank(text: str) -> bool:
    return not text.lstrip(_INVISIBLE)


def clip(body: Body, start: int, end: int) -> Body:
    """`body.text[start:end]`, with the parts of the spans that lie in it."""
    spans = [
        span
        if not start and span.end <= end
        else Span(span.style, max(span.start - start, 0), min(span.end, end) - start, span.detail)
        for span in body.spans
        if span.start < end and start < span.end and start < end
    ]
    return Body(body.text[start:end], tuple(spans), body.markup)


def join(bodies: Iterable[Body]) -> Body:
    """The bodies end to end. Code blocks or quotes that touch become one."""
    texts: list[str] = []
    spans: list[Span] = []
    offset = 0
    for body in bodies:
        if not offset:
            spans += body.spans
        else:
            for span in body.spans:
                if span.start or not _extend_block(spans, span, offset):
                    spans.append(_moved(span, offset))
        texts.append(body.text)
        offset += len(body.text)
    return Body("".join(texts), tuple(spans))


def trim(body: Body) -> Body:
    """`body` without blank lines at its ends or a line break at the end of a span."""
    text = body.text
    first = len(text) - len(text.lstrip(_INVISIBLE))
    if first == len(text):
        return Body("")
    # Invisible characters that share a line with text stay: they may be part of an emoji.
    start = text.rfind("\n", 0, first) + 1
    line_end = text.find("\n", len(text.rstrip(_INVISIBLE)))
    end = len((text if line_end < 0 else text[:line_end]).rstrip())
    if start or end < len(text):
        body = clip(body, start, end)
        text = body.text
    spans = []
    for span in body.spans:
        if text[span.end - 1] != "\n":
            spans.append(span)
        elif kept := text[span.start : span.end].rstrip():
            spans.append(Span(span.style, span.start, span.start + len(kept), span.detail))
    return Body(text, tuple(spans), body.markup)


def plain_text(body: Body) -> str:
    """The text, with each link's URL written out after it."""
    parts, done = [], 0
    for span in body.spans:
        if span.style == "text_link" and body.text[span.start : span.end] != span.detail:
            parts += [body.text[done : span.end], f" ({span.detail})"]
            done = span.end
    return "".join(parts) + body.text[done:]


def without_spans(body: Body) -> Body:
    """The same page plain, with each link's URL written out after its text."""
    return replace(body, text=plain_text(body), spans=())


def write_out_links(body: Body, unwanted: Callable[[str], bool]) -> Body:
    """`body` with the links to unwanted URLs made plain, and its other formatting kept."""
    parts, done = [], 0
    for span in body.spans:
        if span.style == "text_link" and unwanted(span.detail):
            parts += [clip(body, done, span.start), without_spans(clip(body, span.start, span.end))]
            done = span.end
    return join([*parts, clip(body, done, len(body.text))]) if parts else body


def _moved(span: Span, offset: int) -> Span:
    return Span(span.style, span.start + offset, span.end + offset, span.detail)


def _extend_block(spans: list[Span], more: Span, offset: int) -> bool:
    """Lengthen the block that `more` continues at `offset`, if there is one."""
    if more.style not in _BLOCK_STYLES:
        return False
    for index in reversed(range(len(spans))):
        block = spans[index]
        if (block.style, block.end, block.detail) == (more.style, offset, more.detail):
            spans[index] = Span(block.style, block.start, offset + more.end, block.detail)
            return True
    return False

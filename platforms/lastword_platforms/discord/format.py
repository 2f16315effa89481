"""Discord's own Markdown, which has no tables and reads much of a model's text as marks.

It underlines `__init__`, slants `2*3*4` and hides `|| b ||`. So a page is first rendered as for a
platform that takes spans. The spans are then written as marks, and all other text is escaped.
"""

import re
import threading
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile

from lastword_shared.text.blocks import LinePlace, Piece, read_rendered
from lastword_shared.text.body import Body, Layout, Span, join, trim, utf16_length

_LIMIT = 2000
_MARKS = {"bold": "**", "italic": "*", "strikethrough": "~~"}
_SIGN = re.compile(
    r"(?P<url>https?://[^\s<]+)"  # Discord reads no marks in a URL, and no escapes
    r"|[\\*_~`]|\|(?=\|)|(?<=\|)\||\[(?=[^\[\]]*+\]\()"
    r"|<(?=[@#]|[^<>\n]{0,100}:[0-9]+(?::\w)?>|id:)"  # mentions, emoji, times and commands
    r"|(?P<indent>^ *+)(?:>|#(?=#{0,2} )|-(?=#? ))",
    re.MULTILINE,
)
# Nothing escapes a backtick in code, so a space of no width keeps it from ending the code.
_IN_A_FENCE = re.compile(r"(?<=``)(?=`)")
_IN_A_PAIR = re.compile(r"(?<=`)(?=`)")


def _size(source: str) -> int:
    return max(utf16_length(source), utf16_length(_translated(source)))


LAYOUT = Layout("markdown", _LIMIT, _size)


def content_of(body: Body) -> str:
    content = _translated(body.text) if body.markup == "markdown" else _escaped(body.text)
    # A cursor can widen every row of a table. Such a preview goes as it was written.
    return content if 0 < utf16_length(content) <= _LIMIT else body.text


class _Reader(threading.local):
    """Remembers its last source, since a search for a page's end measures many that start alike.

    Each thread has its own, because long texts are put on pages in threads.
    """

    def __init__(self) -> None:
        self._source = ""
        self._pieces: list[Piece] = []

    def read(self, source: str) -> Body:
        def stands(piece: Piece) -> bool:
            seen = self._source[: piece.horizon]
            return len(seen) == piece.horizon and source.startswith(seen)

        pieces = list(takewhile(stands, self._pieces))
        while (place := pieces[-1].after if pieces else LinePlace()).offset < len(source):
            pieces.append(read_rendered(source, place))
        self._source, self._pieces = source, pieces
        return trim(join([piece.body for piece in pieces]))


_reader = _Reader()


@lru_cache(maxsize=256)
def _translated(source: str) -> str:
    body = _reader.read(source)
    return _written(body.text, sorted(body.spans, key=_outermost_first), 0, len(body.text))


def _outermost_first(span: Span) -> tuple[int, int, bool]:
    return span.start, -span.end, span.style != "blockquote"


def _written(text: str, spans: Sequence[Span], start: int, end: int) -> str:
    """`text[start:end]`, with the spans that lie in it."""
    parts: list[str] = []
    index = 0
    while index < len(spans):
        span = spans[index]
        inner = _within(span, spans[index + 1 :])
        stop = min(span.end, end)
        written = _written(text, inner, span.start, stop)
        parts += _escaped(text[start : span.start]), _marked(span, text[span.start : stop], written)
        start, index = stop, index + 1 + len(inner)
    return "".join([*parts, _escaped(text[start:end])])


def _within(outer: Span, later: Sequence[Span]) -> list[Span]:
    return list(takewhile(lambda span: span.start < outer.end, later))


def _marked(span: Span, text: str, written: str) -> str:
    """`text` is what the span covers, and `written` is that with its escapes and inner marks."""
    line_end = "\n" if text.endswith("\n") else ""
    match span.style:
        case "pre":
            code = _IN_A_FENCE.sub("\u200b", text.removesuffix("\n"))
            return f"```{span.detail}\n{code}\n```{line_end}" if code.strip() else text
        case "code":
            return "`` " + _IN_A_PAIR.sub("\u200b", text) + " ``" if "`" in text else f"`{text}`"
        case "blockquote" | "expandable_blockquote":
            return "> " + written.removesuffix("\n").replace("\n", "\n> ") + line_end
        case "text_link":
            return _link(text, written, span.detail)
        case style:
            words = written.strip()  # a mark with a space on its inside is not read as one
            return written.replace(words, _MARKS[style] + words + _MARKS[style], bool(words))


def _link(label: str, written: str, url: str) -> str:
    if label == url:
        return url
    url = url.replace("(", "%28").replace(")", "%29")
    # A label is no place for escapes or brackets, and Discord masks no link with a URL.
    return f"{written} ({url})" if re.search(r"[\\\[\]\n]|://", written) else f"[{written}]({url})"


def _escaped(text: str) -> str:
    return _SIGN.sub(lambda found: found["url"] or f"{found['indent'] or ''}\\{found[0][-1]}", text)

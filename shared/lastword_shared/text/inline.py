"""Emphasis, inline code and links, as text and spans."""

import re

from lastword_shared.text.body import Body, Span, Style
from lastword_shared.text.marks import JOINER, parse
from lastword_shared.text.splice import is_blank

_STYLES: dict[str, Style] = {"strong": "bold", "em": "italic", "s": "strikethrough"}
_SURE_MARKS = ("*", "`", "](", "~~", "\\", "$")
_LEADING_UNDERSCORE = re.compile(r"_(?<!\w_)")
_ADDED_JOINER = re.compile(f"(?<=[*~]){JOINER}|{JOINER}(?=[-+>#=*~])")
_OPEN_MARK = re.compile(
    r"(?=[*_~`\[\]])"  # Most characters fail this sooner than they would fail all that follows.
    r"(?:(?:(?<!\w)[*_]|(?<![A-Za-z0-9_])(?:\*\*|~~))[^\s*_]|`|\[[^\[\]]*+\Z|\]\([^)\]]*+\Z)"
)


def render_inline(source: str, *, bold: bool = False) -> Body:
    source = source.replace("\r", "").expandtabs(4)
    if JOINER in source:  # A page of mended Markdown may be read again.
        source = _ADDED_JOINER.sub("", source)
    if not _has_marks(source):
        return Body(source, (Span("bold", 0, len(source)),) if bold and source else ())
    writer = _Writer()
    if bold:
        writer.open("bold")
    link_start = None
    for token in parse(source):
        if token.type == "link_open":
            link_start = len(writer.text)
        elif token.type == "link_close" and link_start is not None:
            writer.link(link_start, token.content)
            link_start = None
        elif token.nesting > 0:
            writer.open(_STYLES[token.tag])
        elif token.nesting < 0:
            writer.close(_STYLES[token.tag])
        elif token.type == "code_inline" and link_start is None:
            writer.code(token.content)
        else:
            writer.text += token.content
    if bold:
        writer.close("bold")
    spans = sorted(writer.spans, key=lambda span: (span.start, -span.end))
    return Body(writer.text, tuple(spans))


def has_open_mark(rendered: Body) -> bool:
    """Whether a mark was left as text that more source might close."""
    outside_code, done = [], 0
    for span in rendered.spans:
        if span.style == "code":
            outside_code.append(rendered.text[done : span.start])
            done = span.end
    return _OPEN_MARK.search("x".join([*outside_code, rendered.text[done:]])) is not None


def _has_marks(source: str) -> bool:
    return any(map(source.__contains__, _SURE_MARKS)) or bool(_LEADING_UNDERSCORE.search(source))


class _Writer:
    """Collects spans as the strictest platforms want them: none within itself or across code."""

    def __init__(self) -> None:
        self.text = ""
        self.spans: list[Span] = []
        self._nesting: list[Style] = []
        self._starts: dict[Style, int] = {}

    def open(self, style: Style) -> None:
        self._nesting.append(style)
        self._starts.setdefault(style, len(self.text))

    def close(self, style: Style) -> None:
        self._nesting.remove(style)
        if style not in self._nesting:
            self._add(style, self._starts.pop(style))

    def code(self, content: str) -> None:
        for style, start in self._starts.items():
            self._add(style, start)
        start = len(self.text)
        self.text += content
        self._add("code", start)
        self._starts = dict.fromkeys(self._starts, len(self.text))

    def link(self, start: int, url: str) -> None:
        if is_blank(self.text[start:]):
            self.text += url
        self._add("text_link", start, url)

    def _add(self, style: Style, start: int, detail: str = "") -> None:
        if start < len(self.text):
            self.spans.append(Span(style, start, len(self.text), detail))

"""Running text: emphasis, inline code and links as spans, in stretches that each render alone."""

import re
from itertools import pairwise

from .body import Body, Span, Style, is_blank
from .marks import BARE_URL, JOINER, LOOKAHEAD, OPENER, formula_at, is_web_url, parse

_STYLES: dict[str, Style] = {"strong": "bold", "em": "italic", "s": "strikethrough"}
_SURE_MARKS = ("*", "`", "](", "~~", "\\", "$")
_LEADING_UNDERSCORE = re.compile(r"_(?<!\w_)")
_ADDED_JOINER = re.compile(f"(?<=[*~]){JOINER}|{JOINER}(?=[-+>#=*~])")
_IN_URL = r"[^\s<>`\"()\[\]\\|“”«»\u3000-\u303f\uff00-\uffef]"
# Brackets belong to a URL in pairs, and punctuation only if more of the URL follows it.
_SHOWN_URL = re.compile(
    rf"https?://(?:{_IN_URL}|\({_IN_URL}{{0,200}}+\)|\[{_IN_URL}{{0,200}}+\]){{1,2000}}+"
)
_AFTER_URL = ".,;:!?'’…*"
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
    return Body(writer.text, tuple(sorted(writer.spans, key=_outermost_first)))


def with_bare_links(body: Body) -> Body:
    """`body` with a link on each URL that stands in its text, outside code and other links."""
    if "://" not in body.text:
        return body
    edges = {0, len(body.text), *(edge for span in body.spans for edge in (span.start, span.end))}
    taken = [span for span in body.spans if span.style in ("code", "text_link")]
    links = [
        Span("text_link", found.start(), found.start() + len(url), url)
        for start, end in pairwise(sorted(edges))
        for found in _SHOWN_URL.finditer(body.text, start, end)
        if is_web_url(url := found[0].rstrip(_AFTER_URL), may_be_local=True)
        and not any(span.start <= start < span.end for span in taken)
    ]
    return Body(body.text, tuple(sorted([*body.spans, *links], key=_outermost_first)))


def _outermost_first(span: Span) -> tuple[int, int]:
    return span.start, -span.end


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


STRETCH = 512
# How long an open mark may wait for its partner, in characters and in marks. Until then the text
# after it is parsed on every call.
_LONGEST_WAIT = 16_384
_MOST_MARKS = 64

_LINE_END = re.compile(r"\n")
_PARAGRAPH_END = re.compile(r"\n[\s#>|`~*+_=0-9-]")
_MARK = re.compile(r"[*`~\[\\]|_\b")
_BEFORE_MARK = re.compile(r"(?<=[\s，。、])[*_`~\[]")
_UNCUT = re.compile(rf"(?P<url>{BARE_URL})|(?P<formula>{OPENER})|\\.|`[^`\n]*+`")
_MAY_BE_UNCUT = re.compile(r"[$\\]|://")
_LAST_LETTER = re.compile(r".*[^\W_](?=[^\W_])", re.DOTALL)


def read_prose(source: str, start: int, *, bold: bool, one_line: bool) -> tuple[Body, int, int]:
    """The stretch at `start`: its rendering, its end, and how far the reading looked.

    It is the rest of the line, or of a long line the next few words. It grows past that while a
    mark is open, so that a pair of marks is not parted, and it takes in the whole of a formula.
    """
    stop, reach, horizon = _LINE_END, STRETCH, 0
    while True:
        end, seen, complete = _stretch(source, start, reach, stop)
        end, seen_past = _past_formula_or_url(source, start, end)
        horizon = max(horizon, seen, seen_past)
        text = source[start:end]
        body = render_inline(text, bold=bold)
        if end == len(source) or not has_open_mark(body):
            return body, end, horizon
        if complete and (one_line or stop is _PARAGRAPH_END):
            return body, end, horizon
        if reach >= _LONGEST_WAIT or len(_MARK.findall(text)) > _MOST_MARKS:
            break
        stop, reach = _LINE_END if one_line else _PARAGRAPH_END, reach * 2
    # Text dense with marks: the open one is most likely among the last.
    for mark in reversed(list(_BEFORE_MARK.finditer(text, len(text) // 2))[-2:]):
        shorter = render_inline(text[: mark.start()], bold=bold)
        if not has_open_mark(shorter):
            return shorter, start + mark.start(), horizon
    return body, end, horizon


def _past_formula_or_url(source: str, start: int, end: int) -> tuple[int, int]:
    """`end`, moved to the end of a formula or URL that it would cut, and how far that looked."""
    # Text with no spaces is cut between two letters, which may be those of "https" or "\begin".
    limit = end if source[end : end + 1] in " \n" else end + LOOKAHEAD
    at, horizon = start, limit
    if not _MAY_BE_UNCUT.search(source, start, limit):
        return end, horizon
    while (found := _UNCUT.search(source, at, limit)) and found.start() < end:
        at = min(found.end(), end)
        if found["url"] and (url := _UNCUT.match(source, found.start())):
            at, horizon = url.end(), max(horizon, url.end() + LOOKAHEAD)
        elif found["formula"]:
            formula = formula_at(source, found.start(), len(source))
            at = formula.end if formula.tex else at
            horizon = max(horizon, formula.end + LOOKAHEAD)
    return max(end, at), horizon


def _stretch(source: str, start: int, reach: int, stop: re.Pattern[str]) -> tuple[int, int, bool]:
    """The end of the text, how far the search looked, and whether the text ends at `stop`."""
    limit = start + reach
    if found := stop.search(source, start, limit):
        return found.start(), found.end(), True
    if limit > len(source):
        return len(source), len(source) + 1, False
    half = start + reach // 2
    if (space := source.rfind(" ", half, limit)) >= 0:
        return space, limit, False
    letter = _LAST_LETTER.match(source, half, limit)
    return letter.end() if letter else limit - 1, limit, False

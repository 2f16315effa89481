"""Reads source one small piece at a time: a line, or a stretch of a long one.

Each piece says how far into the source its reading looked. Once the source is that long, no
append can change the piece, so it is never read again. That is why block structure is read here
and not by markdown-it-py, whose block parser needs the whole document.
"""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from . import tables
from .body import Body, join, within
from .fences import LOOKBEHIND, Fence, fence_opened_by
from .inline import STRETCH, read_prose

_LONGEST_ROW = 4096
_ROWS_THAT_SET_WIDTHS = 20
_RULE = re.compile(r" {0,3}([-*_])(?: *\1){2,}\s*")
_MARKERS = re.compile(
    r"(?P<quote>(?: {0,3}>>?(?: |(?=[^\W\d]|[*\[`\"\r]|\Z)))*+)(?P<indent>[ \t]*+)"
    r"(?:(?P<heading>#{1,6} +(?=\S))|"
    r"(?P<bullet>[-*+][ \t]+(?:\[[ xX]\] )?)|(?P<number>[0-9]{1,9}[.)] ))?"
)

Above = Literal["gap", "text", "list"]


class Line(NamedTuple):
    """What kind of line a piece belongs to. Code has a language, and a table has columns."""

    kind: Literal["text", "heading", "blank", "rule", "fence", "code", "table"] = "text"
    quoted: bool = False
    language: str = ""
    align: tuple[tables.Align, ...] = ()
    widths: tables.Widths | None = None
    """It is None for a table that is shown as records."""
    names: tuple[str, ...] = ()
    """What stands before the value of each column in a record."""
    level: int = 0
    """That of a heading."""


class Lists(NamedTuple):
    """The lists that are open. Only the layout `blocks` keeps track of them."""

    indents: tuple[int, ...] = ()
    """The column of each one's last marker, outermost first."""
    quoted: bool = False
    in_item: bool = False
    """Whether the line belongs to the paragraph that follows the last marker."""


class LinePlace(NamedTuple):
    """A position in the source, with all that the text before it means for the text after."""

    offset: int = 0
    above: Above = "gap"
    block: Fence | Line | None = None
    """The code block or the table that is open."""
    line: Line | None = None
    """It is set in the middle of a long line."""
    lists: Lists = Lists()
    tables: int = 0
    """How many have started. Only the layout `blocks` counts them."""


class Piece(NamedTuple):
    body: Body
    after: LinePlace
    horizon: int
    """The piece depends on `source[:horizon]` alone. Past the end if more source may change it."""
    line: Line = Line()
    lead: str = ""
    """The indent and the list marker with which `body` starts."""
    cells: Sequence[list[str]] = ()
    """The source of the table rows that `body` shows, for an output that draws its own tables."""
    starts_table: bool = False
    start: int = 0
    """Where the source of prose or code starts, after the marks at the start of its line."""


class _Ahead(NamedTuple):
    """As much of a line as is looked at to tell what it is."""

    text: str
    horizon: int
    whole: bool


def read_verbatim(source: str, place: LinePlace) -> Piece:
    end = place.offset + STRETCH
    return Piece(Body(source[place.offset : end]), LinePlace(end), end)


def read_rendered(source: str, place: LinePlace) -> Piece:
    if place.line:
        return _text(source, place, place.line)
    ahead = _look(source, place.offset, _LONGEST_ROW if type(place.block) is Line else STRETCH)
    if isinstance(place.block, Fence):
        piece = _in_fence(source, place, place.block, ahead)
    elif place.block and ahead.whole and "|" in ahead.text and not fence_opened_by(ahead.text):
        piece = _row(ahead.text, place.block, place._replace(offset=ahead.horizon))
    else:
        piece = _outside_blocks(source, place, ahead)
    return _having_seen(piece, ahead.horizon)


def _look(source: str, start: int, reach: int) -> _Ahead:
    end = source.find("\n", start, start + reach)
    if end >= 0:
        return _Ahead(source[start:end], end + 1, True)
    if start + reach <= len(source):
        return _Ahead(source[start : start + reach], start + reach, False)
    return _Ahead(source[start:], len(source) + 1, True)


def _having_seen(piece: Piece, horizon: int) -> Piece:
    return piece if piece.horizon >= horizon else piece._replace(horizon=horizon)


def _outside_blocks(source: str, place: LinePlace, ahead: _Ahead) -> Piece:
    if not ahead.whole:
        return _marked_line(source, place, ahead.text)
    if not ahead.text.strip():
        above: Above = "list" if place.above == "list" else "gap"
        return Piece(Body("\n"), LinePlace(ahead.horizon, above), 0, Line("blank"))
    if fence := fence_opened_by(ahead.text):
        said = f"{_bulleted(fence.item)}{fence.caption}".rstrip()
        after = LinePlace(ahead.horizon, place.above, fence)
        line = Line("fence", False, fence.language)
        return Piece(Body(said and f"{said}\n"), after, 0, line, _bulleted(fence.item))
    if ahead.horizon <= len(source) and _RULE.fullmatch(ahead.text):
        return Piece(Body("──────────\n"), LinePlace(ahead.horizon), 0, Line("rule"))
    if "|" not in ahead.text:
        return _marked_line(source, place, ahead.text)
    below = _look(source, ahead.horizon, STRETCH)
    if below.whole and tables.is_header_rule(below.text):
        return _table(source, ahead.text, below)
    return _having_seen(_marked_line(source, place, ahead.text), below.horizon)


def _marked_line(source: str, place: LinePlace, text: str) -> Piece:
    """A line of prose, a heading, a list item, a quote or indented code."""
    markers = _MARKERS.match(text)
    assert markers, "every part of the pattern is optional"
    quote, indent, heading, bullet, number = markers.groups("")
    is_item = bool(bullet or number)
    if place.above == "gap" and not quote and not is_item and text.startswith(("    ", "\t")):
        return _text(source, LinePlace(place.offset + (1 if text[0] == "\t" else 4)), Line("code"))
    above: Above = "list" if is_item or (indent and place.above == "list") else "text"
    line = Line("heading" if heading else "text", bool(quote), level=heading.count("#"))
    lead = indent.expandtabs(4) + _bulleted(bullet) + number
    return _text(source, LinePlace(place.offset + markers.end(), above), line, lead)


def _bulleted(marker: str) -> str:
    if marker.endswith("] "):
        return "☐ " if "[ ]" in marker else "☑ "
    return "• " if marker.startswith(("-", "*", "+")) else marker


def _in_fence(source: str, place: LinePlace, fence: Fence, ahead: _Ahead) -> Piece:
    text = ahead.text
    if fence.quoted and not text.lstrip().startswith(">"):
        return _outside_blocks(source, place, ahead)
    if ahead.horizon > len(source) and fence.is_half_closed_by(text):
        return Piece(Body(""), LinePlace(ahead.horizon, place.above), 0, Line("fence"))
    end = place.offset + len(text)
    still_open = fence.after_line(source, place.offset, end) if ahead.whole else fence
    horizon = fence.horizon(source, place.offset, end)
    if still_open is None:
        return Piece(Body(""), LinePlace(ahead.horizon, place.above), horizon, Line("fence"))
    margin = text[: len(fence.margin)]
    skipped = len(margin) - len(margin.lstrip(" \t>" if fence.quoted else " \t"))
    inside = LinePlace(place.offset + skipped, place.above, still_open)
    return _having_seen(_text(source, inside, Line("code", language=fence.language)), horizon)


def _text(source: str, place: LinePlace, line: Line, lead: str = "") -> Piece:
    """The text of a line from `place` on, or the next stretch of it."""
    if line.kind != "code":
        bold = line.kind == "heading"
        body, end, horizon = read_prose(
            source, place.offset, bold=bold, one_line=line.quoted or bold
        )
    else:
        code, horizon, _ = _look(source, place.offset, STRETCH)
        body, end = Body(code.replace("\r", "").expandtabs(4)), place.offset + len(code)
    ends_line = source.startswith("\n", end)
    if ends_line:
        body = Body(body.text + "\n", body.spans)
    if lead:
        body = join([Body(lead), body])
    if line.quoted or line.kind == "code":
        body = within("blockquote" if line.quoted else "pre", body, line.language)
    after = LinePlace(end + ends_line, place.above, place.block, None if ends_line else line)
    return Piece(body, after, max(horizon, end + 1), line, lead, start=place.offset)


def _table(source: str, header: str, rule: _Ahead) -> Piece:
    """A table's header and first row, and more rows while they leave it narrow enough to align."""
    rows = [tables.cells(header)]
    widths = tables.widened((), rows[0])
    end = horizon = rule.horizon
    while len(rows) <= (1 if widths is None else _ROWS_THAT_SET_WIDTHS):
        text, horizon, whole = _look(source, end, _LONGEST_ROW)
        if not whole or "|" not in text or fence_opened_by(text):
            break
        rows.append(tables.cells(text))
        widths, end = None if widths is None else tables.widened(widths, rows[-1]), horizon
    if widths is None:
        body, names = tables.first_records(rows), tables.labels(rows[0])
    else:
        body, names = tables.aligned([rows[0], tables.header_rule(widths), *rows[1:]], widths), ()
    line = Line("table", align=tables.alignment(rule.text), widths=widths, names=names)
    return Piece(body, LinePlace(end, "text", line), horizon, line, cells=rows, starts_table=True)


def _row(text: str, table: Line, after: LinePlace) -> Piece:
    row = tables.cells(text)
    if table.widths is None:
        body = tables.next_record(table.names, row)
    else:
        body = tables.aligned([row], table.widths)
    return Piece(body, after, 0, table, cells=[row])


class PieceStream:
    """It forgets the source that it has handed out, so a call costs the same however much came."""

    def __init__(self) -> None:
        self._source, self._place = "", LinePlace()
        self.unsettled: list[Piece] = []
        """The end of the text as it reads now. More source may change it."""

    def feed(self, text: str) -> list[Piece]:
        """Returns the pieces that no later text can change."""
        source, place, settled, self.unsettled = self._source + text, self._place, [], []
        while place.offset < len(source):
            piece = read_rendered(source, place)
            place = piece.after
            if self.unsettled or piece.horizon > len(source):
                self.unsettled.append(piece)
            else:
                settled.append(piece)
                self._place = place
        kept = min(self._place.offset, LOOKBEHIND)
        self._source = source[self._place.offset - kept :]
        self._place = self._place._replace(offset=kept)
        return settled

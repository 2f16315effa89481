"""A page of the layout `blocks`, as paragraphs, headings, list items, code and tables.

Such a page is text that can be read as it is, with its structure in spans. So it is cut, compared
and made plain as any other page is.

    heading, pre, rule  whole lines, with the level or the language as the detail
    item                the first paragraphs of list items, with their depth
    marker              the indent and the bullet or number that start an item
    indent              whatever else stands inside a list item, with its depth
    table               its rows, with the alignment of its columns
    header, cell        the first row, and each cell that has text, with its column
    continued           the first character, if the page starts inside a block, with the `joint`

Lines with none of these are paragraphs, which blank lines divide.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import attrgetter
from typing import Literal, NamedTuple

from .body import Body, Span, Style, clip, is_blank
from .tables import Align as Align

BlockKind = Literal["paragraph", "heading", "item", "code", "table", "rule"]

_KINDS: dict[Style, BlockKind] = {
    "pre": "code",
    "table": "table",
    "heading": "heading",
    "rule": "rule",
    "item": "item",
}
_QUOTES = ("blockquote", "expandable_blockquote")
_INLINE = frozenset(("bold", "italic", "strikethrough", "code", "text_link"))
_OF_LINES = frozenset((*_KINDS, *_QUOTES, "marker", "indent"))
_ALIGN: dict[str, Align] = {"l": "left", "c": "center", "r": "right"}
_start = attrgetter("start")


@dataclass(frozen=True, slots=True)
class Cell:
    text: str
    spans: tuple[Span, ...] = ()


@dataclass(frozen=True, slots=True)
class Block:
    """Blocks do not nest. A list is a run of items, and a quotation a run of quoted blocks."""

    kind: BlockKind
    text: str = ""
    spans: tuple[Span, ...] = ()
    """They count from the start of `text`, and none is a block's own style."""
    level: int = 0
    """That of a heading, from 1 to 6. Otherwise it is the depth in a list, from 1."""
    marker: str = ""
    """What an item starts with: `•`, `☐`, `☑`, or a number such as `3.`. Its rest has none."""
    language: str = ""
    quoted: bool = False
    rows: tuple[tuple[Cell, ...], ...] = ()
    """A table's header and then its rows. The header is there on each page, and its cells are
    empty if the table has none or it would fill half a page. All rows are as long as `align`."""
    align: tuple[Align, ...] = ()
    continues: bool = False
    """Whether it is the rest of the block with which the page before ended."""
    joint: str = ""
    """The white space that stood between the two parts of such a block, which neither page has."""
    folded: bool = False
    """Whether it is a model's reasoning, which is quoted and best shown collapsed."""

    @property
    def number(self) -> int | None:
        """That of an item in a numbered list."""
        digits = self.marker.rstrip(".)")
        return int(digits) if digits.isdigit() else None

    @property
    def is_task(self) -> bool:
        return self.marker in ("☐", "☑")


class _Extent(NamedTuple):
    """The lines `text[start:end]`, with the spans that cover the start of the first."""

    start: int
    end: int
    kind: BlockKind
    spans: dict[Style, Span]


def blocks_of(body: Body) -> tuple[Block, ...]:
    """It takes a body of any markup. One that is not `blocks` is a single paragraph."""
    if body.markup != "blocks":
        return (Block("paragraph", body.text, body.spans),)
    inline = _Inline(body)
    blocks = [
        _block(body, extent, inline)
        for extent in _extents(body)
        if not is_blank(body.text[extent.start : extent.end])
    ]
    if blocks and (joint := joint_of(body)) is not None:
        blocks[0] = replace(blocks[0], continues=True, joint=joint)
    return tuple(blocks)


def runs_of(part: Block | Cell) -> Iterator[tuple[str, list[Span]]]:
    """Each stretch of its text that has one formatting, with its spans, outermost first."""
    ahead = sorted(part.spans, key=lambda span: (span.start, -span.end))[::-1]
    edges = {0, len(part.text), *(edge for span in ahead for edge in (span.start, span.end))}
    covering: list[Span] = []
    for start, end in pairwise(sorted(edges)):
        covering = [span for span in covering if start < span.end]
        while ahead and ahead[-1].start <= start:
            covering.append(ahead.pop())
        yield part.text[start:end], [*covering]


def joint_of(body: Body) -> str | None:
    """It is None unless `body` starts inside a block."""
    return body.spans[0].detail if body.spans and body.spans[0].style == "continued" else None


def is_one_block(body: Body) -> bool:
    return len(list(_extents(body))) == 1


class _Inline:
    """Hands out the parts of a page in order, each with its inline spans, in one pass over them."""

    def __init__(self, body: Body) -> None:
        self._text = body.text
        self._ahead = [span for span in reversed(body.spans) if span.style in _INLINE]
        self._open: list[Span] = []

    def take(self, start: int, end: int) -> Cell:
        self._open = [span for span in self._open if start < span.end]
        while self._ahead and self._ahead[-1].start < end:
            self._open.append(self._ahead.pop())
        if not self._open:
            return Cell(self._text[start:end])
        part = clip(Body(self._text, tuple(self._open)), start, end)
        return Cell(part.text, part.spans)


def _lines(body: Body) -> Iterator[_Extent]:
    ahead = [span for span in reversed(body.spans) if span.style in _OF_LINES]
    covering: dict[Style, Span] = {}
    start = 0
    for line in body.text.removesuffix("\n").split("\n"):
        covering = {style: span for style, span in covering.items() if start < span.end}
        while ahead and ahead[-1].start <= start:
            span = ahead.pop()
            covering[span.style] = span
        kinds = [_KINDS[style] for style in covering if style in _KINDS]
        yield _Extent(start, start + len(line), kinds[0] if kinds else "paragraph", covering)
        start += len(line) + 1


def _extents(body: Body) -> Iterator[_Extent]:
    """The lines of each block. A blank line outside code and tables is an extent of its own."""
    lines = _lines(body)
    block, after_gap = next(lines), False
    for line in lines:
        is_gap = is_blank(body.text[line.start : line.end])
        above = {style: span for style, span in block.spans.items() if style != "marker"}
        is_prose = line.kind in ("paragraph", "item")
        goes_on = (
            not (is_gap or after_gap) or "expandable_blockquote" in above
            if is_prose
            else line.kind in ("code", "table")
        )
        if goes_on and line.spans == above:
            block = block._replace(end=line.end)
        else:
            yield block
            block = line
        after_gap = is_gap
    yield block


def _block(body: Body, extent: _Extent, inline: _Inline) -> Block:
    start, end, kind, spans = extent
    nested = spans.get("heading") or spans.get("item") or spans.get("indent")
    level, quoted = int(nested.detail) if nested else 0, any(style in spans for style in _QUOTES)
    if kind == "rule":
        return Block(kind, quoted=quoted)
    if kind == "table":
        rows, align = _table(body, spans["table"], inline)
        return Block(kind, level=level, quoted=quoted, rows=rows, align=align)
    text_start = spans["marker"].end if "marker" in spans else start
    part = inline.take(text_start, end)
    return Block(
        kind,
        part.text,
        part.spans,
        level,
        marker=body.text[start:text_start].strip(),
        language=spans["pre"].detail if kind == "code" else "",
        quoted=quoted,
        folded="expandable_blockquote" in spans,
    )


def _table(
    body: Body, table: Span, inline: _Inline
) -> tuple[tuple[tuple[Cell, ...], ...], tuple[Align, ...]]:
    rows: list[dict[int, Cell]] = [{}]
    in_row, done = False, table.start
    for span in _starting_in(body.spans, table):
        if span.style == "header":
            in_row = True
        elif span.style == "cell":
            if not in_row or "\n" in body.text[done : span.start]:
                rows.append({})
            rows[-1][int(span.detail)] = inline.take(span.start, span.end)
            in_row, done = True, span.end
    align = [_ALIGN[letter] for letter in table.detail]
    columns = max([len(align), *(max(row) + 1 for row in rows if row)])
    align += [_ALIGN["l"]] * (columns - len(align))
    empty = Cell("")
    return tuple(tuple(row.get(n, empty) for n in range(columns)) for row in rows), tuple(align)


def _starting_in(spans: Sequence[Span], outer: Span) -> Sequence[Span]:
    first, last = (bisect_left(spans, at, key=_start) for at in (outer.start, outer.end))
    return spans[first:last]

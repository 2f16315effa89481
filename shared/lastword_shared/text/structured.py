"""The reader for the layout `blocks`, which keeps the structure that `spans` draws as text.

The source is read as for any other platform, and each piece then gets the spans that
`structure.py` describes.
"""

import re
from collections.abc import Sequence

from .blocks import LinePlace, Lists, Piece, read_rendered
from .body import Body, clip, is_blank, join, within
from .fences import Fence
from .inline import render_inline, with_bare_links
from .tables import DIVIDER

DEEPEST_LIST = 6
MOST_COLUMNS = 50
_NESTING_INDENT = 2
_MARGIN = re.compile(r"[ \t]{0,80}+")
_LINE_END = Body("\n")


def read_structured(source: str, place: LinePlace, max_tables: float) -> Piece:
    piece = read_rendered(source, place)
    lists = _lists_at(source, place, piece)
    tables = place.tables + piece.starts_table
    is_table_as_text = piece.line.kind == "table" and tables > max_tables
    body = piece.body if is_table_as_text else _content(source, piece, lists)
    if lists.indents and piece.line.kind not in ("blank", "heading"):
        body = within("item" if lists.in_item else "indent", body, str(len(lists.indents)))
    if lists.quoted and piece.line.kind != "blank":
        body = within("blockquote", body)
    return Piece(body, piece.after._replace(lists=lists, tables=tables), piece.horizon)


def _lists_at(source: str, place: LinePlace, piece: Piece) -> Lists:
    """The lists that the piece stands in. A line is in those whose markers are well to its left."""
    above, line = place.lists, piece.line
    if place.line:
        return above
    if line.kind == "blank" or piece.body.text == "\n":
        return above._replace(in_item=False)
    if place.block and _is_inside_block(piece):
        return above._replace(in_item=False)
    fence = piece.after.block
    quoted = fence.quoted if isinstance(fence, Fence) else line.quoted
    if isinstance(fence, Fence):
        margin = fence.margin[: len(fence.margin) - len(fence.item)]
        margin = margin.rpartition(">")[2].removeprefix(" " * quoted)
    else:
        found = _MARGIN.match(piece.lead) if quoted else _MARGIN.match(source, place.offset)
        margin = found[0] if found else ""
    column = len(margin.expandtabs(4))
    around = above.indents if quoted == above.quoted and line.kind != "rule" else ()
    indents = tuple(each for each in around if each + _NESTING_INDENT <= column)
    if piece.lead.strip():
        return Lists((*indents[: DEEPEST_LIST - 1], column), quoted, in_item=True)
    goes_on = bool(indents) and indents == above.indents and line.kind == "text"
    return Lists(indents, quoted, above.in_item and goes_on)


def _is_inside_block(piece: Piece) -> bool:
    """Whether a piece below an open fence or table is a part of that, or closes it."""
    if piece.line.kind == "fence":
        return piece.after.block is None
    return piece.line.kind in ("code", "table") and not piece.starts_table


def _content(source: str, piece: Piece, lists: Lists) -> Body:
    line, written = piece.line, slice(piece.start, piece.after.offset)
    match line.kind:
        case "code":
            return within("pre", Body(source[written].replace("\r", "")), line.language)
        case "heading":
            title = with_bare_links(render_inline(source[written]))
            return within("heading", title, str(line.level))
        case "rule":
            return within("rule", piece.body)
        case "table":
            rows = [
                _row(row, is_header=piece.starts_table and not number)
                for number, row in enumerate(piece.cells)
            ]
            return within("table", join(rows), "".join(a[0] for a in line.align[:MOST_COLUMNS]))
        case "fence" if not piece.after.block:
            return _LINE_END  # It keeps two code blocks apart.
    spans = tuple(span for span in piece.body.spans if span.style != "blockquote")
    body, marker = Body(piece.body.text, spans), piece.lead.strip()
    if piece.lead and lists.indents:
        body = clip(body, len(piece.lead), len(body.text))
    body = with_bare_links(body)
    if not marker:
        return body
    lead = within("marker", Body(f"{'  ' * (len(lists.indents) - 1)}{marker} "))
    return join([lead, _LINE_END if line.kind == "fence" and not body.text else body])


def _row(row: Sequence[str], *, is_header: bool) -> Body:
    """A line of cells. Those past the last column that is allowed share that one."""
    if len(row) > MOST_COLUMNS:
        row = [*row[: MOST_COLUMNS - 1], DIVIDER.join(row[MOST_COLUMNS - 1 :])]
    cells = [with_bare_links(render_inline(cell)) for cell in row]
    while cells and is_blank(cells[-1].text):
        cells.pop()
    parts: list[Body] = []
    for column, cell in enumerate(cells):
        parts += Body(DIVIDER if column else ""), within("cell", cell, str(column))
    line = join(parts)
    return join([within("header", line) if is_header else line, _LINE_END]) if cells else line

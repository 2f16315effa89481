"""Markdown for a platform that renders it itself, changed where CommonMark would misread a model.

The source is read as for any other platform, and each piece is then written as it came but for:
formulas, marks beside Chinese, Japanese or Korean, table cells, and a fence that holds fences.
"""

import re

from . import tables
from .blocks import LinePlace, Piece, read_rendered
from .body import Body
from .fences import Fence
from .marks import JOINER, Misreading, misreadings

_MAY_BE_MISREAD = re.compile(r"[$\\]|:\*\*\S|[^\x00-\x7f]")
_MARK = re.compile(r"[*_`~$]")
_BEFORE_MARKER = re.compile(r"^(?=[>#]|[-+=]+(?: |$)|[0-9]+[.)] )|(?<=\])(?=\()", re.MULTILINE)


def read_mended(source: str, place: LinePlace) -> Piece:
    piece = read_rendered(source, place)
    text = source[place.offset : piece.after.offset]
    if piece.line.kind in ("text", "heading"):
        text = _mended(text)
    elif piece.line.kind == "table":
        text = "\n".join(map(_mended_row, text.split("\n")))
    elif piece.line.kind == "fence":
        fence = piece.after.block or place.block
        if isinstance(fence, Fence) and fence.may_hold_fences:
            text = text.replace(fence.mark, fence.mark + fence.mark[0], 1)
    return Piece(Body(text), piece.after, piece.horizon)


def _mended(source: str) -> str:
    parts: list[str] = []
    done = 0
    for found in misreadings(source) if _MAY_BE_MISREAD.search(source) else ():
        parts += source[done : found.start], _as_markdown(source[found.start : found.end], found)
        done = found.end
    return "".join(parts) + source[done:]


def _as_markdown(written: str, found: Misreading) -> str:
    if found.formula is None:
        return JOINER
    if (text := found.formula.text) is None:
        return f"`{' '.join(written.split())}`"
    text = _BEFORE_MARKER.sub(JOINER, _MARK.sub(r"\\\g<0>", text))
    return text if "\n" in written else text.replace("\n", "; ")


def _mended_row(line: str) -> str:
    """A cell keeps to one line, and every bar in it is escaped, or the row would lose its end."""
    cells = [
        _mended(cell).replace("\n", tables.BREAK_IN_LINE).replace("|", "\\|")
        for cell in tables.cells(line)
    ]
    if cells == tables.written_cells(line):
        return line
    indent = line[: len(line) - len(line.lstrip())]
    return f"{indent}| {' | '.join(cells)} |"

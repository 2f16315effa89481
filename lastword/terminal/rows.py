"""An answer as styled rows that never change once printed. Nothing here reads rich's markup."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from itertools import groupby
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from lastword_shared.text.blocks import Line, Piece, PieceStream
from lastword_shared.text.body import Body, clip, join, trim
from lastword_shared.text.inline import render_inline

_STYLES = {
    "bold": "bold",
    "italic": "italic",
    "strikethrough": "strike",
    "code": "cyan",
    "text_link": "underline",
    "blockquote": "italic",
}
_NARROWEST_COLUMN = 10
_DEEPEST_LEAD = 24
_CONSOLE = Console(color_system=None)  # It only measures.


class Shape(NamedTuple):
    """How a line is set: `lead` stands before its first row, and `hang` before the others."""

    lead: Text
    hang: Text
    style: str = ""

    def rows(self, text: Text, width: int) -> list[Text]:
        return self.set(self.wrap(text, width))

    def wrap(self, text: Text, width: int) -> list[Text]:
        room = max(width - self.lead.cell_len, 2)
        return list(text.wrap(_CONSOLE, room, overflow="fold", tab_size=4))

    def set(self, rows: list[Text]) -> list[Text]:
        for row in rows:
            row.rstrip()
            row.stylize_before(self.style)
        return [Text.assemble(self.hang if n else self.lead, row) for n, row in enumerate(rows)]


def shape_of(line: Line, lead: str) -> Shape:
    bar = ("▎ " if line.quoted else "", "dim")
    lead = "  " if line.kind == "code" else lead[-_DEEPEST_LEAD:]
    style = "magenta" if line.kind == "heading" else ""
    return Shape(Text.assemble(bar, (lead, "magenta")), Text.assemble(bar, " " * len(lead)), style)


def wrap(text: Text, width: int) -> list[Text]:
    return Shape(Text(), Text()).rows(text, width)


def words(piece: Piece) -> Text:
    """The piece's text after its lead. That of an opening fence is its caption and language."""
    text = styled(clip(piece.body, len(piece.lead), len(piece.body.text)))
    if piece.line.kind == "fence" and (piece.line.language or piece.body.text):
        return Text(f"{piece.line.language} {text.plain}".strip() + "\n", "dim")
    return text


def styled(body: Body) -> Text:
    """A link shows its address, so that it cannot pass for another."""
    text = Text(body.text)
    for span in body.spans:
        text.stylize(_STYLES.get(span.style, ""), span.start, span.end)
    for span in reversed(body.spans):
        if span.style == "text_link" and body.text[span.start : span.end] != span.detail:
            text = Text.assemble(text[: span.end], (f" ({span.detail})", "dim"), text[span.end :])
    return text


def coloured(code: str, language: str, before: str) -> Text:
    """`before` is the block's earlier code, in which a string or a comment may have begun."""
    # The ANSI theme uses the terminal's own palette, so it suits light and dark ones alike.
    lexed = Syntax("", language or "text", theme="ansi_dark").highlight(before + code)
    return Text(code, spans=lexed[len(before) : len(before) + len(code)].spans)


def table(pieces: Sequence[Piece], width: int) -> list[Text]:
    """A table with too many columns for the width is shown as it is on a phone."""
    cells = [row for piece in pieces for row in piece.cells]
    columns = max(map(len, cells))
    if not 0 < columns * _NARROWEST_COLUMN <= width:
        return wrap(styled(trim(join(piece.body for piece in pieces))), width)
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, border_style="dim")
    grid.show_header = pieces[0].starts_table
    titles = cells.pop(0) if grid.show_header else []
    align = pieces[0].line.align
    for number in range(columns):
        title = styled(render_inline("".join(titles[number : number + 1])))
        justify = align[number] if number < len(align) else "left"
        grid.add_column(title, justify=justify, overflow="fold")
    for row in cells:
        grid.add_row(*(styled(render_inline(cell)) for cell in row))
    drawn = _CONSOLE.render_lines(grid, _CONSOLE.options.update_width(width), pad=False)
    return [Text.assemble(*((part.text, part.style or "") for part in row)) for row in drawn]


_PREVIEW_ROWS = 12
_CODE_CONTEXT = 2000  # A string or a comment is seen if it began within this many characters.
_TABLE_ROWS = 100  # A longer table is printed in parts, so that no step has all of it to draw.


class MarkdownStream:
    def __init__(self) -> None:
        self._pieces = PieceStream()
        self._table: tuple[Piece, ...] = ()
        self._code = ""
        self._last_row: tuple[Shape, Text] | None = None
        """The end of a line that is not finished, to which more words may be added."""
        self._gap: list[Text] = []
        """A blank row, which is due only if more text follows."""

    def feed(self, text: str, width: int) -> list[Text]:
        return list(self._add(self._pieces.feed(text), width))

    def close(self, width: int) -> list[Text]:
        return [*self._add(self._pieces.unsettled, width), *self._finish(width)]

    def preview(self, width: int) -> list[Text]:
        trial = copy(self)  # Closing changes no value in place, so a shallow copy is enough.
        trial._table = self._table[-_PREVIEW_ROWS:]
        return trial.close(width)[-_PREVIEW_ROWS:]

    def _add(self, pieces: Iterable[Piece], width: int) -> Iterator[Text]:
        for line, run in groupby(pieces, lambda piece: piece.line):
            if self._table and line.kind != "table":
                yield from self._finish(width)
            if line.kind == "code":  # The lines are coloured together, which is much faster.
                code = "".join(piece.body.text for piece in run)
                lit = coloured(code, line.language, self._code)
                self._code = (self._code + code)[-_CODE_CONTEXT:]
                yield from self._write(lit, shape_of(line, ""), width)
                continue
            self._code = ""
            for piece in run:
                if line.kind == "table":
                    if len(self._table) == _TABLE_ROWS:
                        yield from self._finish(width)
                    self._table += (piece,)
                elif line.kind == "blank":
                    self._gap = [Text()]
                elif line.kind == "rule":
                    yield from self._after_gap([Text("─" * width, "dim")])
                else:
                    shape = shape_of(line, piece.lead)
                    yield from self._write(words(piece), shape, width)

    def _finish(self, width: int) -> Iterator[Text]:
        if self._last_row:
            yield from self._write(Text("\n"), self._last_row[0], width)
        if self._table:
            yield from self._after_gap(table(self._table, width))
            self._table = ()

    def _write(self, text: Text, shape: Shape, width: int) -> Iterator[Text]:
        if self._last_row:
            shape, text, self._last_row = self._last_row[0], self._last_row[1] + text, None
        *lines, unfinished = text.split(allow_blank=True)
        wrapped = [row for line in lines for row in shape.wrap(line, width)]
        if unfinished:
            *wrapped, last = *wrapped, *shape.wrap(unfinished, width)
            if unfinished.plain[-1] == " " != last.plain[-1:]:  # Wrapping cut the space off.
                last.append(" ")
            self._last_row = shape._replace(lead=shape.hang) if wrapped else shape, last
        yield from self._after_gap(shape.set(wrapped))

    def _after_gap(self, done: list[Text]) -> list[Text]:
        if not done:
            return []
        gap, self._gap = self._gap, []
        return gap + done

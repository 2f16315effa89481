"""Pieces of an answer as styled rows. Nothing here reads rich's markup or makes a hyperlink."""

from collections.abc import Sequence
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from lastword_shared.text.blocks import Line, Piece
from lastword_shared.text.body import Body
from lastword_shared.text.inline import render_inline
from lastword_shared.text.splice import clip, join, trim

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
    for number in range(columns):
        title = styled(render_inline("".join(titles[number : number + 1])))
        right = number in pieces[0].line.right_aligned
        grid.add_column(title, justify="right" if right else "left", overflow="fold")
    for row in cells:
        grid.add_row(*(styled(render_inline(cell)) for cell in row))
    drawn = _CONSOLE.render_lines(grid, _CONSOLE.options.update_width(width), pad=False)
    return [Text.assemble(*((part.text, part.style or "") for part in row)) for row in drawn]

"""Lines of Markdown as styled rows. Nothing here reads rich's markup or makes a hyperlink."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from rich import box
from rich.console import Console
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from lastword_shared.text.inline import render_inline

_STYLES = {
    "bold": "bold",
    "italic": "italic",
    "strikethrough": "strike",
    "code": "cyan",
    "text_link": "underline",
}
_HEADING = re.compile(r" {0,3}#{1,6} +")
_ITEM = re.compile(r"( *)(?:[-*+]|(\d{1,9}[.)])) +")
_QUOTE = re.compile(r" {0,3}> ?")
_DIVIDER = re.compile(r"\s*\|[\s:|-]*-[\s:|-]*")
_CELL_BORDER = re.compile(r"(?<!\\)\|")
_NARROWEST_COLUMN = 10
_CONSOLE = Console(color_system=None)  # only measures


@dataclass(frozen=True, slots=True)
class Shape:
    """How a line is set: what stands before its first row, and before the others."""

    lead: Text = field(default_factory=Text)
    hang: Text = field(default_factory=Text)
    style: str = ""

    def rows(self, text: Text, width: int) -> list[Text]:
        text.stylize_before(self.style)
        first, *others = wrap(text, width - self.lead.cell_len)
        return [Text.assemble(self.lead, first), *(Text.assemble(self.hang, r) for r in others)]


def shape_of(line: str) -> tuple[Shape, str]:
    """The shape that a line's first marks ask for, and the line without them."""
    if found := _HEADING.match(line):
        shape = Shape(style="bold magenta")
    elif found := _ITEM.match(line):
        lead = Text(f"{found[1][:16]}{found[2] or '•'} ", "magenta")
        shape = Shape(lead, Text(" " * lead.cell_len))
    elif found := _QUOTE.match(line):
        shape = Shape(Text("▎ ", "dim"), Text("▎ ", "dim"), "italic")
    else:
        return Shape(), line
    return shape, line[found.end() :]


def wrap(text: Text, width: int) -> list[Text]:
    rows = list(text.wrap(_CONSOLE, max(width, 2), overflow="fold", tab_size=4))
    for row in rows:
        row.rstrip()
    return rows


def inline(source: str) -> Text:
    """A link shows its address, so that it cannot pass for another."""
    body = render_inline(source)
    text = Text(body.text)
    for span in body.spans:
        text.stylize(_STYLES[span.style], span.start, span.end)
    for span in reversed(body.spans):
        if span.style == "text_link" and body.text[span.start : span.end] != span.detail:
            text = Text.assemble(text[: span.end], (f" ({span.detail})", "dim"), text[span.end :])
    return text


def code(lines: Sequence[str], language: str, before: Sequence[str], width: int) -> list[Text]:
    """`before` are the block's earlier lines, in which a string or a comment may have begun."""
    # The ANSI theme uses the terminal's own palette, so it suits light and dark ones alike.
    syntax = Syntax("", language or "text", theme="ansi_dark")
    coloured = syntax.highlight("".join(f"{line}\n" for line in (*before, *lines)))
    coloured.justify = None
    own = coloured.split(allow_blank=True)[len(before) : len(before) + len(lines)]
    shape = Shape(Text("  "), Text("  "))
    return [row for line in own for row in shape.rows(line, width)]


def table(lines: Sequence[str], width: int) -> list[Text]:
    """Lines that make no table, or one with too many columns for the width, are kept as text."""
    cells = [_CELL_BORDER.split(line.strip().strip("|")) for line in lines]
    columns = max(map(len, cells))
    if len(lines) < 2 or not _DIVIDER.fullmatch(lines[1]) or columns * _NARROWEST_COLUMN > width:
        return [row for line in lines for row in wrap(inline(line), width)]
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, border_style="dim")
    for number in range(columns):
        title = "".join(cells[0][number : number + 1])
        right = "".join(cells[1][number : number + 1]).rstrip().endswith(":")
        grid.add_column(
            inline(title.strip()), justify="right" if right else "left", overflow="fold"
        )
    for row in cells[2:]:
        grid.add_row(*(inline(cell.strip()) for cell in row))
    drawn = _CONSOLE.render_lines(grid, _CONSOLE.options.update_width(width), pad=False)
    return [Text.assemble(*((piece.text, piece.style or "") for piece in row)) for row in drawn]

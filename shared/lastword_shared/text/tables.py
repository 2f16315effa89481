"""Tables that can be read on a phone: aligned if narrow, else one record per row."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from rich.cells import cell_len

from .body import Body, Span, join, plain_text
from .inline import render_inline
from .marks import JOINER

Widths = tuple[int, ...]

_PHONE_COLUMNS = 42
_DIVIDER = " | "
_KEYS = "①②③④⑤⑥⑦⑧⑨⑩⑪⑫⑬⑭⑮⑯⑰⑱⑲⑳"
_CELL = re.compile(r"((?:[^|`\\]++|\\.?|`[^`]*+`|`)*+)\|")
# In a row whose dividers have spaces around them, a bar with none may belong to a formula.
_SPACED_CELL = re.compile(
    r"((?:[^|`\\$]++|(?:\$(?![\s\d])|\\\()(?:(?! \| |\\[()])[^$]){1,200}+(?:\$|\\\))"
    r"|\\.?|`[^`]*+`|[`$])*+)\|"
)
_RULE_CELL = re.compile(r":?-+:?")
BREAK_IN_LINE = f"{JOINER}; "
"""It stands for `<br>` in Markdown that may hold no HTML."""
_BREAK = re.compile(rf"(`[^`]*+`)|(?i:<br ?/?>|</br>|{BREAK_IN_LINE}) *+")


def written_cells(line: str) -> list[str]:
    """A bar that is escaped, or in inline code or a formula, divides nothing."""
    pattern = _SPACED_CELL if " | " in line else _CELL
    # The space keeps a backslash at the end of the line from escaping the added bar.
    found: list[str] = pattern.findall(line.strip().removeprefix("|") + " |")
    if not found[-1].strip():
        found.pop()
    return [cell.strip() for cell in found]


def cells(line: str) -> list[str]:
    """The Markdown of each cell, with its bars unescaped and its `<br>` tags as line breaks."""
    unescaped = (cell.replace("\\|", "|") for cell in written_cells(line))
    return [_BREAK.sub(lambda found: found[1] or "\n", cell).strip() for cell in unescaped]


def is_header_rule(line: str) -> bool:
    if "|" not in line or "-" not in line:
        return False
    return all(_RULE_CELL.fullmatch(cell) for cell in cells(line))


def right_aligned(rule: str) -> tuple[int, ...]:
    return tuple(n for n, cell in enumerate(cells(rule)) if cell[-1] == ":" and cell[0] != ":")


def widened(widths: Widths, row: Sequence[str]) -> Widths | None:
    """Column widths that also hold `row`, or None if they would be too wide for a phone.

    A cell of several lines needs a record too.
    """
    if any("\n" in cell for cell in row):
        return None
    widths = tuple(map(max, zip_longest(widths, map(cell_len, _plain(row)), fillvalue=0)))
    total = sum(widths) + len(_DIVIDER) * (len(widths) - 1)
    return widths if total <= _PHONE_COLUMNS else None


def aligned(rows: Sequence[Sequence[str]], widths: Widths) -> Body:
    text = "".join(_aligned_row(_plain(row), widths) for row in rows)
    return Body(text, (Span("pre", 0, len(text)),))


def header_rule(widths: Widths) -> list[str]:
    return ["-" * width for width in widths]


def record(row: Sequence[str]) -> Body:
    """The first cell in bold, then a line for each other cell under its column's number.

    The header's own record is the key to the numbers, so no word is said twice.
    """
    title, *fields = row or [""]
    parts = [render_inline(title, bold=True), Body("\n")] if title else []
    for column, field in enumerate(fields):
        if field:
            key = _KEYS[column] if len(fields) > 1 and column < len(_KEYS) else "•"
            parts += [Body(f"{key} "), render_inline(field.replace("\n", "\n    ")), Body("\n")]
    return join(parts)


def _plain(row: Sequence[str]) -> list[str]:
    return [plain_text(render_inline(cell)).replace("\n", "; ") for cell in row]


def _aligned_row(row: Sequence[str], widths: Widths) -> str:
    padded = (
        cell + " " * (width - cell_len(cell))
        for cell, width in zip(row, widths + (0,) * len(row), strict=False)
    )
    return _DIVIDER.join(padded).rstrip() + "\n"

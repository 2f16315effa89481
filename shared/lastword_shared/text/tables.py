"""Tables that can be read on a phone: aligned if narrow, else one record per row."""

import re
from collections.abc import Sequence
from itertools import pairwise, takewhile, zip_longest
from typing import Literal

from rich.cells import cell_len

from .body import PHONE_COLUMNS, Body, join, label_of, plain_text, within
from .inline import render_inline
from .marks import JOINER

Widths = tuple[int, ...]
Align = Literal["left", "center", "right"]

DIVIDER = " | "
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


def open_header(source: str) -> str:
    """The header and its rule, as written, of the table with which `source` ends, if any."""
    rows = list(takewhile(lambda line: "|" in line, reversed(source.split("\n"))))[::-1]
    return next((f"{above}\n{line}" for above, line in pairwise(rows) if is_header_rule(line)), "")


def alignment(rule: str) -> tuple[Align, ...]:
    return tuple(
        "left" if cell[-1] != ":" else "center" if cell[0] == ":" else "right"
        for cell in cells(rule)
    )


def widened(widths: Widths, row: Sequence[str]) -> Widths | None:
    """Column widths that also hold `row`, or None if they would be too wide for a phone.

    A cell of several lines needs a record too.
    """
    if any("\n" in cell for cell in row):
        return None
    widths = tuple(map(max, zip_longest(widths, map(cell_len, _plain(row)), fillvalue=0)))
    total = sum(widths) + len(DIVIDER) * (len(widths) - 1)
    return widths if total <= PHONE_COLUMNS else None


def aligned(rows: Sequence[Sequence[str]], widths: Widths) -> Body:
    return within("pre", Body("".join(_aligned_row(_plain(row), widths) for row in rows)))


def header_rule(widths: Widths) -> list[str]:
    return ["-" * width for width in widths]


def labels(header: Sequence[str]) -> tuple[str, ...]:
    return tuple(map(label_of, _plain(header)))


def first_records(rows: Sequence[Sequence[str]]) -> Body:
    """The rows after the header. The first names every column in full, so that no name is lost."""
    header, *below = rows
    first, *others = below or [()]
    in_full = (label_of(name, len(name)) for name in _plain(header))
    fields, names = zip_longest(in_full, first, fillvalue=""), labels(header)
    return join([_record(list(fields)), *(next_record(names, row) for row in others)])


def next_record(names: Sequence[str], row: Sequence[str]) -> Body:
    """A further row, without its empty cells."""
    fields = zip_longest(names[: len(row)], row, fillvalue="")
    return join([Body("\n"), _record([(value and name, value) for name, value in fields])])


def _record(fields: Sequence[tuple[str, str]]) -> Body:
    """A line for each value, beside the name of its column. The first column's value is bold."""
    parts: list[Body] = []
    for column, (label, value) in enumerate(fields):
        if label or value:
            shown = render_inline(value.replace("\n", "\n    "), bold=not column)
            parts += Body(label if value else label.rstrip()), shown, Body("\n")
    return join(parts)


def _plain(row: Sequence[str]) -> list[str]:
    return [plain_text(render_inline(cell)).replace("\n", "; ") for cell in row]


def _aligned_row(row: Sequence[str], widths: Widths) -> str:
    padded = (
        cell + " " * (width - cell_len(cell))
        for cell, width in zip(row, widths + (0,) * len(row), strict=False)
    )
    return DIVIDER.join(padded).rstrip() + "\n"

"""Arranges a message's buttons in rows, for a platform that leaves that to the bot."""

import unicodedata
from collections.abc import Sequence

from lastword_shared.model.offers import Link
from lastword_shared.text.body import Body, Button

MOST_IN_A_ROW = 5

Row = Sequence[Link | Button]


def button_rows(body: Body, width: int, most_rows: int | None = None) -> list[Row]:
    """The links, and then each kind of button, in rows of their own.

    A kind shares a row if that takes at most `width` characters. Otherwise each of its buttons
    has a row, or as few share one as `most_rows` allows.
    """
    kinds = dict.fromkeys(button.kind for button in body.buttons)
    groups: list[Row] = [[b for b in body.buttons if b.kind == kind] for kind in kinds]
    if body.links:
        groups.insert(0, body.links)
    rows: list[Row] = []
    for if_wide in range(1, MOST_IN_A_ROW + 1):
        rows = [
            row
            for group in groups
            for row in _cut(group, MOST_IN_A_ROW if _width(group) <= width else if_wide)
        ]
        if most_rows is None or len(rows) <= most_rows:
            break
    return rows


def _cut(group: Row, size: int) -> list[Row]:
    return [group[first : first + size] for first in range(0, len(group), size)]


def _width(row: Row) -> int:
    """A client may make each button as wide as the widest, with a margin."""
    return len(row) * (2 + max(sum(map(_columns, button.label)) for button in row))


def _columns(character: str) -> int:
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1

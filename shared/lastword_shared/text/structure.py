"""A page of the layout `blocks`, as paragraphs, headings, list items, code and tables."""

from dataclasses import dataclass
from typing import Literal

from .body import Body, Span

BlockKind = Literal["paragraph", "heading", "item", "code", "table", "rule"]
Align = Literal["left", "center", "right"]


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
    """What an item starts with: `•`, `☐`, `☑`, or a number such as `3.`."""
    language: str = ""
    quoted: bool = False
    rows: tuple[tuple[Cell, ...], ...] = ()
    """A table's header and then its rows. The header is there on each page."""
    align: tuple[Align, ...] = ()
    continues: bool = False
    """Whether it is the rest of the block with which the page before ended."""


def blocks_of(body: Body) -> tuple[Block, ...]:
    """It takes a body of any markup. One that is not `blocks` is a single paragraph."""
    return (Block("paragraph", body.text, body.spans),)

"""A page's blocks in Block Kit.

Text travels as rich text, which is never parsed. In mrkdwn or a `markdown` block, code could not
keep its `*` and backticks, and `<!channel>` would have to be altered to ping nobody.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from lastword_shared.codec import Json
from lastword_shared.text.body import Body, label_of, utf16_length
from lastword_shared.text.inline import with_bare_links
from lastword_shared.text.structure import Block, Cell, runs_of

HEADER_CHARACTERS = 150
MOST_COLUMNS = 20

_SMALLEST_HEADER = 3
"""Slack's header has one size, so a lesser heading is a bold line."""
_STYLES = {"bold": "bold", "italic": "italic", "strikethrough": "strike", "code": "code"}
_SPECIAL = re.compile("[<&]")
"""Text with one of Slack's control characters goes only where it is known not to be parsed."""
_SECTION, _QUOTE, _LIST = "rich_text_section", "rich_text_quote", "rich_text_list"

Container = dict[str, Any]


def block_kit(blocks: Sequence[Block]) -> list[Json]:
    kit: list[Json] = []
    for stands_alone, run in groupby(blocks, _stands_alone):
        if stands_alone:
            kit += map(_own_block, run)
        else:
            kit.append({"type": "rich_text", "elements": _containers(list(run))})
    return kit


def rich_text(text: str) -> Json:
    return one_section(list(_elements(Cell(text))))


def one_section(elements: list[Json]) -> Json:
    return {"type": "rich_text", "elements": [{"type": _SECTION, "elements": elements}]}


def text_element(text: str) -> Json:
    return {"type": "text", "text": text}


def _stands_alone(block: Block) -> bool:
    """Whether it is a block of its own kind in Slack too, and not a part of rich text."""
    if block.kind != "heading":
        return block.kind in ("table", "rule")
    fits = block.level <= _SMALLEST_HEADER and utf16_length(block.text) <= HEADER_CHARACTERS
    needs_styles = any(span.style in ("text_link", "strikethrough") for span in block.spans)
    return fits and not (block.quoted or needs_styles or _SPECIAL.search(block.text))


def _own_block(block: Block) -> Json:
    if block.kind == "table":
        return _table(block)
    if block.kind == "rule":
        return {"type": "divider"}
    return {"type": "header", "text": {"type": "plain_text", "text": block.text, "emoji": False}}


def _containers(blocks: Sequence[Block]) -> list[Container]:
    containers: list[Container] = []
    above = None
    for block in blocks:
        new = _container(block)
        last: Container = containers[-1] if containers else {"type": None}
        if above and _is_next_item(above, block):
            last["elements"] += new["elements"]
        elif above and new["type"] == last["type"] and new["type"] in (_SECTION, _QUOTE):
            gap = "\n" if above.kind == "heading" else "\n\n"
            last["elements"] += [text_element(gap), *new["elements"]]
        else:
            if new["type"] == _SECTION and last["type"] == _LIST:  # A list has no margin below.
                new["elements"].insert(0, text_element("\n"))
            containers.append(new)
        above = block
    return containers


def _is_next_item(above: Block, block: Block) -> bool:
    if not (above.marker and block.marker) or above.number == 0:
        return False
    number = None if above.number is None else above.number + 1
    return (block.level, block.quoted, block.number) == (above.level, above.quoted, number)


def _container(block: Block) -> Container:
    border = {"border": 1} if block.quoted else {}
    if block.kind == "code":
        language = {"language": block.language.lower()} if block.language else {}
        elements = [text_element(block.text)]
        return {"type": "rich_text_preformatted", "elements": elements, **language, **border}
    elements = list(_elements(block, bold=block.kind == "heading"))
    if not block.marker:
        return {"type": _QUOTE if block.quoted else _SECTION, "elements": elements}
    if block.is_task or block.number == 0:  # Slack's lists have no boxes, and count from 1.
        elements.insert(0, text_element(f"{block.marker} "))
    item = {"type": _SECTION, "elements": elements or [text_element(" ")]}
    style = (
        {"style": "ordered", "offset": block.number - 1} if block.number else {"style": "bullet"}
    )
    return {"type": _LIST, **style, "indent": block.level - 1, **border, "elements": [item]}


def _table(table: Block) -> Json:
    header, *rows = table.rows
    drawn = [_row(row, header) for row in rows]
    if any(cell.text for cell in header):
        drawn.insert(0, _row(header, [Cell("")] * len(header), bold=True))
    columns = [{"align": align, "is_wrapped": True} for align in table.align[:MOST_COLUMNS]]
    return {"type": "table", "rows": drawn, "column_settings": columns}


def _row(cells: Sequence[Cell], header: Sequence[Cell], bold: bool = False) -> list[Json]:
    """Columns past the last that Slack allows share that one, each value beside its name."""
    if len(cells) <= MOST_COLUMNS:
        return [_cell(cell, bold) for cell in cells]
    own = MOST_COLUMNS - 1
    shared: list[Json] = []
    for name, cell in zip(header[own:], cells[own:], strict=True):
        if cell.text:
            label = "\n" * bool(shared) + label_of(name.text)
            shared += [*_elements(Cell(label)), *_elements(cell, bold)]
    return [*_row(cells[:own], header, bold), one_section(shared or [text_element(" ")])]


def _cell(cell: Cell, bold: bool) -> Json:
    """Slack refuses an empty cell."""
    if cell.text and (bold or cell.spans or _SPECIAL.search(cell.text)):
        return one_section(list(_elements(cell, bold)))
    return {"type": "raw_text", "text": cell.text or " "}


def _elements(part: Block | Cell, bold: bool = False) -> Iterator[Json]:
    """Since the text is not parsed, a bare URL is a link only if it is sent as one."""
    linked = with_bare_links(Body(part.text, part.spans))
    for text, spans in runs_of(Cell(linked.text, linked.spans)):
        marks = {span.style: span.detail for span in spans} | ({"bold": ""} if bold else {})
        element = text_element(text)
        if "text_link" in marks:
            element = {"type": "link", "url": marks["text_link"], "text": text}
        style = {name: True for mark, name in _STYLES.items() if mark in marks}
        yield {**element, "style": style} if style else element

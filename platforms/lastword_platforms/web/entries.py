"""The JSON of a chat's entries, which the page shows as it is."""

import re
from bisect import bisect_left
from dataclasses import fields
from typing import Any

import orjson

from lastword_shared.decoding import valid_text
from lastword_shared.model.address import Person
from lastword_shared.model.messages import File
from lastword_shared.platform.file_types import safe_mime, safe_name
from lastword_shared.text.body import Body, Layout
from lastword_shared.text.structure import Block, Cell, blocks_of

LAYOUT = Layout("blocks", 8000, max_spans=500)
"""Each preview writes its whole page to Redis, so a longer page would cost more for each word."""

_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
"""Such a character takes two UTF-16 units."""
_BLOCK_FIELDS = [field.name for field in fields(Block)]


def answer_entry(body: Body) -> str:
    blocks = [_block(block) for block in blocks_of(body)]
    return _dump(is_status=body.is_status, blocks=blocks, buttons=body.buttons, links=body.links)


def question_entry(sender: Person, text: str, is_asked: bool) -> str:
    """The entry comes first, so that no answer can stand above it. Until `is_asked`, the page
    shows that it is still on its way."""
    return _dump(sender=sender, text=valid_text(text), is_asked=is_asked)


def file_entry(file: File, sender: Person | None = None) -> str:
    described = {"name": safe_name(file), "mime": safe_mime(file), "size": len(file.data)}
    return _dump(sender=sender, file=described)


def file_size(entry: str | None) -> int:
    """The size of an entry's file, or 0 if it has none."""
    return int(orjson.loads(entry or "{}").get("file", {}).get("size", 0))


def _block(block: Block) -> dict[str, object]:
    """The block's fields, without those that are at their default."""
    described = {name: value for name in _BLOCK_FIELDS if (value := getattr(block, name))}
    if described.pop("spans", None) and (spans := _spans(block)):
        described["spans"] = spans
    if block.rows:
        described["rows"] = [
            [{"text": cell.text, "spans": cell.spans and _spans(cell)} for cell in row]
            for row in block.rows
        ]
    return described


def _spans(part: Block | Cell) -> list[dict[str, object]]:
    """The spans in UTF-16 units, as JavaScript counts, and without links that are not safe."""
    pairs = [] if part.text.isascii() else [found.start() for found in _ASTRAL.finditer(part.text)]
    return [
        {
            "style": span.style,
            "start": span.start + bisect_left(pairs, span.start),
            "end": span.end + bisect_left(pairs, span.end),
            "detail": span.detail,
        }
        for span in part.spans
        if span.style != "text_link" or _LINK.match(span.detail)
    ]


def _dump(**entry: Any) -> str:
    return orjson.dumps(entry).decode()

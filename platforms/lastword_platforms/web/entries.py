"""The JSON of a chat's entries, which the page shows as it is."""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import orjson

from lastword_shared.decoding import valid_text
from lastword_shared.model.address import Person
from lastword_shared.model.messages import File
from lastword_shared.platform.file_types import safe_mime, safe_name
from lastword_shared.text.body import Body, Span, utf16_length
from lastword_shared.text.structure import Block, blocks_of

_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)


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
    fields = {
        "kind": block.kind,
        "text": block.text,
        "spans": _spans(block.text, block.spans),
        "level": block.level,
        "marker": block.marker,
        "language": block.language,
        "quoted": block.quoted,
        "rows": [
            [{"text": cell.text, "spans": _spans(cell.text, cell.spans)} for cell in row]
            for row in block.rows
        ],
        "align": block.align,
        "continues": block.continues,
    }
    return {name: value for name, value in fields.items() if value}


def _spans(text: str, spans: Sequence[Span]) -> list[dict[str, object]]:
    """The spans in UTF-16 units, as JavaScript counts, and without links that are not safe."""
    offsets: Sequence[int] = range(len(text) + 1)
    if spans and utf16_length(text) > len(text):
        offsets = [0, *accumulate(map(utf16_length, text))]
    return [
        {
            "style": span.style,
            "start": offsets[span.start],
            "end": offsets[span.end],
            "detail": span.detail,
        }
        for span in spans
        if span.style != "text_link" or _LINK.match(span.detail)
    ]


def _dump(**fields: Any) -> str:
    return orjson.dumps(fields).decode()

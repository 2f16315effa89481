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
from lastword_shared.text.body import Body, utf16_length

_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)


def answer_entry(body: Body) -> str:
    """Its spans count UTF-16 units, as JavaScript does."""
    offsets: Sequence[int] = range(len(body.text) + 1)
    if body.spans and utf16_length(body.text) > len(body.text):
        offsets = [0, *accumulate(map(utf16_length, body.text))]
    spans = [
        {
            "style": span.style,
            "start": offsets[span.start],
            "end": offsets[span.end],
            "detail": span.detail,
        }
        for span in body.spans
        if span.style != "text_link" or _LINK.match(span.detail)
    ]
    return _dump(text=body.text, spans=spans, buttons=body.buttons)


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


def _dump(**fields: Any) -> str:
    return orjson.dumps(fields).decode()

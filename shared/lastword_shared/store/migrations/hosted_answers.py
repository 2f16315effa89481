"""Converts the answers of a hosted chat, which format 2 stored as `text` and `spans`, to blocks."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

import orjson

from lastword_shared.model.receipts import key_prefix
from lastword_shared.store.people.index import StoredChat

_QUOTES = ("blockquote", "expandable_blockquote")
_BLOCK_STYLES = ("pre", *_QUOTES)
_ALL_LINES = re.compile(r"[^\n](?:.*[^\n])?", re.DOTALL)
_PARAGRAPH = re.compile(r"[^\n]+(?:\n[^\n]+)*")
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_FILLER = "\ud800"
"""It follows each character of two UTF-16 units, so that a span's numbers index the text."""


async def convert_answers(chat: StoredChat) -> None:
    """An answer's id starts with its turn's. If that turn is gone, the start stands for it."""
    entries = await chat.link.command("ZRANGE", chat.key("hosted_order"), 0, -1)
    if not (answers := [entry for entry in entries if not entry.startswith("q_")]):
        return
    turns = {key_prefix(turn.id): turn.id async for turn, _ in chat.turns()}
    for entry in answers:
        stored, turn = await chat.link.command("HMGET", chat.key("hosted"), entry, f"{entry}:turn")
        start = entry.rpartition("-")[0]
        if stored and start and not turn:
            turn = turns.get(key_prefix(start), start)
            content = with_blocks(stored)
            await chat.link.script("convert_answer", content, chat=chat.name, id=entry, turn=turn)


def with_blocks(stored: str) -> str:
    """An entry that is no older answer, such as a file, comes back as it is."""
    with suppress(ValueError, KeyError, TypeError):
        old = orjson.loads(stored)
        blocks = list(_blocks(old["text"], old["spans"]))
        buttons = [button | {"kind": "choice"} for button in old["buttons"]]
        new = {"is_status": False, "blocks": blocks, "buttons": buttons, "links": []}
        return orjson.dumps(new).decode()
    return stored


def _blocks(text: str, spans: list[dict[str, Any]]) -> Iterator[dict[str, object]]:
    """Cuts the text at blank lines, and where a code block or a quotation starts or ends."""
    text = _ASTRAL.sub(lambda found: found[0] + _FILLER, text)
    outer = [span for span in spans if span["style"] in _BLOCK_STYLES]
    inner = [span for span in spans if span["style"] not in _BLOCK_STYLES]
    edges = {0, len(text), *(span[edge] for span in outer for edge in ("start", "end"))}
    for start, end in pairwise(sorted(edges)):
        over = {span["style"]: span["detail"] for span in _clipped(outer, start, end)}
        is_one_block = "pre" in over or "expandable_blockquote" in over
        for piece in (_ALL_LINES if is_one_block else _PARAGRAPH).finditer(text, start, end):
            block = {
                "kind": "code" if "pre" in over else "paragraph",
                "text": piece[0].replace(_FILLER, ""),
                "spans": _clipped(inner, *piece.span()),
                "language": over.get("pre"),
                "quoted": any(style in over for style in _QUOTES),
                "folded": "expandable_blockquote" in over,
            }
            yield {name: value for name, value in block.items() if value}


def _clipped(spans: list[dict[str, Any]], start: int, end: int) -> list[dict[str, Any]]:
    return [
        span | {"start": max(span["start"] - start, 0), "end": min(span["end"], end) - start}
        for span in spans
        if span["start"] < end and start < span["end"]
    ]

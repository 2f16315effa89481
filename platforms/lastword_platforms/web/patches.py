"""Writes the events of a feed, which carry only what its page does not have yet.

`page/feed.js` reads them. An event has those of these fields that say something new: `kept`, the
ids of all entries; `entries`, whole; `patches`, by the id of their entry; `has_more`; and
`is_answering`, which holds until it is sent again. A patch to a value is one of:

    [value]                             the new value
    []                                  the field is gone
    "text"                              text to append
    [start, count, inserted, appended]  a splice of a text in UTF-16 units, and text to append
    {key: patch}                        patches to fields or items, and to a list's `length`
"""

import sys
from bisect import bisect_left
from typing import Any

import orjson

from lastword_shared.store.hosted.chats import Changes, HostedEntry
from lastword_shared.text.body import utf16_length

REMEMBERED_ENTRIES = 2
"""A page that is being written, and the one before it, which may still be cut."""
ANCHOR_CHARACTERS = 24
"""So much of a text's end is looked for in its next version, to find what has only moved."""


class Encoder:
    """Serves one connection. While a turn is open it remembers the latest pages as they were sent,
    and patches those. Any other entry goes whole, so it is always safe to forget."""

    def __init__(self) -> None:
        self._sent: dict[str, HostedEntry] = {}
        self._is_answering: bool | None = None

    @property
    def size(self) -> int:
        """The bytes of text that it remembers."""
        return sum(sys.getsizeof(entry.content) for entry in self._sent.values())

    def forget(self) -> None:
        self._sent.clear()

    def encode(self, changes: Changes) -> dict[str, object]:
        """Returns the next event, which is empty if nothing is new. The page must get each one."""
        event: dict[str, Any] = {}
        if changes.kept is not None:
            event["kept"] = changes.kept
            self._sent = {key: entry for key, entry in self._sent.items() if key in changes.kept}
        for entry in changes.entries:
            earlier = self._sent.pop(entry.id, None)
            if not earlier:
                event.setdefault("entries", []).append(_whole(entry))
            elif patch := _patch_fields(_whole(earlier), _whole(entry)):
                event.setdefault("patches", {})[entry.id] = patch
            if entry.turn and changes.is_answering:
                self._sent[entry.id] = entry
        latest = list(self._sent.items())[-REMEMBERED_ENTRIES:]
        self._sent = dict(latest) if changes.is_answering else {}
        if changes.has_more:
            event["has_more"] = True
        if changes.is_answering != self._is_answering:
            event["is_answering"] = self._is_answering = changes.is_answering
        return event


def _whole(entry: HostedEntry) -> dict[str, Any]:
    turn = {"turn": entry.turn} if entry.turn else {}
    return {"id": entry.id, "place": entry.place, **turn, **orjson.loads(entry.content)}


def _patch(old: object, new: object) -> object:
    """The patch between two values that differ."""
    match old, new:
        case dict(old_fields), dict(new_fields):
            return _patch_fields(old_fields, new_fields)
        case list(old_items), list(new_items):
            return _patch_items(old_items, new_items)
        case str(old_text), str(new_text):
            return _patch_text(old_text, new_text)
    return [new]


def _patch_fields(old: dict[str, Any], new: dict[str, Any]) -> dict[str, object]:
    patch: dict[str, object] = {name: [] for name in old if name not in new}
    for name, value in new.items():
        if name not in old:
            patch[name] = [value]
        elif old[name] != value:
            patch[name] = _patch(old[name], value)
    return patch


def _patch_items(old: list[Any], new: list[Any]) -> dict[str, object]:
    patch = {
        str(index): _patch(old[index], item) if index < len(old) else [item]
        for index, item in enumerate(new)
        if index >= len(old) or old[index] != item
    }
    return patch | {"length": [len(new)]} if len(new) < len(old) else patch


def _patch_text(old: str, new: str) -> object:
    """Text mostly grows. It changes further back when a mark such as `**` closes, and then what
    follows the change is not sent again."""
    if new.startswith(old):
        return new[len(old) :]
    start = _shared_start(old, new)
    anchor = old[start:][-ANCHOR_CHARACTERS:]
    found = new.rfind(anchor, start)
    end = found + len(anchor) if found >= 0 else len(new)
    kept = _shared_start(old[start:][::-1], new[start:end][::-1])
    if not (start or kept):
        return [new]
    removed, inserted = old[start : len(old) - kept], new[start : end - kept]
    return [utf16_length(old[:start]), utf16_length(removed), inserted, new[end:]]


def _shared_start(one: str, other: str) -> int:
    """How many characters both begin with."""
    return bisect_left(range(len(one)), True, key=lambda n: not other.startswith(one[: n + 1]))

"""Valid Unicode from deltas that may be cut anywhere, even within a surrogate pair."""

import json
import re
from collections.abc import Callable
from typing import Any

import orjson

from lastword_shared.protocol.events import valid_text

_SURROGATE = re.compile("[\ud800-\udfff]")


def valid_json(value: object) -> str:
    """As JSON, with no half of a surrogate pair."""
    return valid_text(json.dumps(value, ensure_ascii=False))


def valid_value(value: object) -> Any:
    """A copy of what was read from JSON, with no half of a surrogate pair in any of its strings."""
    return orjson.loads(valid_json(value))


class Channel:
    """Passes on only valid Unicode, though a surrogate pair may be split between deltas."""

    def __init__(self, emit: Callable[[str], None]) -> None:
        self._emit = emit
        self._half = ""
        self.chars = 0

    def write(self, delta: str) -> None:
        self.chars += len(delta)
        if self._half or (not delta.isascii() and _SURROGATE.search(delta)):
            delta, self._half = self._half + delta, ""
            if "\ud800" <= delta[-1] <= "\udbff":
                delta, self._half = delta[:-1], delta[-1]
            delta = valid_text(delta)
        self._emit(delta)

    def finish(self) -> None:
        self._emit(valid_text(self._half))

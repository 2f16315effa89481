"""Text from bytes, or from deltas, that may be cut anywhere."""

import codecs
import io
import json
import re
from collections.abc import Callable
from typing import Any

from lastword_shared.protocol.events import valid_text

_SURROGATE = re.compile("[\ud800-\udfff]")
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def text_decoder(charset: str = "utf-8") -> io.IncrementalNewlineDecoder:
    """It obeys a byte order mark and drops it, and makes CRLF a newline."""
    decoder = _Unicode if charset == "utf-8" else codecs.getincrementaldecoder(charset)
    return io.IncrementalNewlineDecoder(decoder("replace"), translate=True)


def valid_json(value: object) -> str:
    """As JSON, with no half of a surrogate pair."""
    return valid_text(json.dumps(value, ensure_ascii=False))


class _Unicode(codecs.IncrementalDecoder):
    """UTF-8, unless the text opens with the mark of UTF-16, as PowerShell's does."""

    _head = b""
    _decoder: codecs.IncrementalDecoder | None = None

    def decode(self, data: Any, final: bool = False) -> str:
        if self._decoder is None:
            data = self._head = self._head + data
            if data in (b"", b"\xff", b"\xfe") and not final:
                return ""
            name = "utf-16" if data.startswith(_UTF16_MARKS) else "utf-8-sig"
            self._decoder = codecs.getincrementaldecoder(name)(self.errors)
        return self._decoder.decode(data, final)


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

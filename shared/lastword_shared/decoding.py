"""The one place where bytes from outside become text.

A byte order mark is obeyed and dropped, and CRLF becomes a newline. A code page is never guessed,
because detectors misread short files without saying so.
"""

import codecs
import io
import json
import re
from collections.abc import Callable
from typing import Any

import orjson
import webencodings

from lastword_shared.errors import InvalidInput


class NotText(InvalidInput):
    """The bytes are not in the encoding that was expected. The message names the cure."""


class Decoder:
    """Decodes a stream that may be cut anywhere. `what` names the input in an error."""

    def __init__(self, what: str, encoding: str = "utf-8") -> None:
        self._what = what
        expected = webencodings.Encoding(encoding, codecs.lookup(encoding))
        self._characters = webencodings.IncrementalDecoder(expected, errors="strict")
        self._newlines = io.IncrementalNewlineDecoder(None, translate=True)
        self._lines = 0

    def decode(self, data: bytes, final: bool = False) -> str:
        try:
            text = self._newlines.decode(self._characters.decode(data, final), final)
        except UnicodeDecodeError as error:
            line = self._lines + error.object.count(b"\n", 0, error.start) + 1
            raise NotText(
                f"{self._what}, line {line}: not {error.encoding.upper()}. It may be in a Windows "
                "code page such as Windows-1252; save it with the encoding UTF-8"
            ) from None
        self._lines += text.count("\n")
        return text


def decode(data: bytes, what: str, encoding: str = "utf-8") -> str:
    return Decoder(what, encoding).decode(data, final=True)


_SURROGATE = re.compile("[\ud800-\udfff]")


def valid_json(value: object) -> str:
    """As JSON, with no half of a surrogate pair."""
    return valid_text(json.dumps(value, ensure_ascii=False))


def valid_value(value: object) -> Any:
    """A copy of what was read from JSON, with no half of a surrogate pair in any of its strings."""
    return orjson.loads(valid_json(value))


class SurrogateJoiner:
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


def valid_text(text: str) -> str:
    """The text with surrogate pairs joined and lone surrogates replaced, so that it encodes."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")

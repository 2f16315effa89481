"""The one place where bytes from outside become text.

A byte order mark is obeyed and dropped, and CRLF becomes a newline. A code page is never guessed,
because detectors misread short files without saying so.
"""

import codecs
import io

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

"""What a model, a tool or a paste gives, made fit for a terminal and for the user's disk."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path, PurePosixPath

from lastword_shared.decoding import valid_text
from lastword_shared.model.messages import File
from lastword_shared.platform.file_types import safe_name

# A sequence that is cut short matches too, so what is kept of a text only grows as the text does.
# The one-character openers of a string go alone: in mojibake such as â€\x9d, real text follows.
_UNSAFE = re.compile(
    r"""(?:\x1b\[|\x9b) [0-?]* [@-~]?                       # CSI
      | \x1b[\]PX^_] [^\x07\x1b\x9c\n]{0,2000}              # OSC and other strings
      | \x1b [(-/]* [0-~]?
      | [\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]""",
    re.VERBOSE,
)
_LINE_BREAK = re.compile("[\v\f\u2028\u2029]")
_LONGEST_SEQUENCE = 4096


def printable(text: str) -> str:
    """Without escape sequences, and without control characters other than newline and tab."""
    return _UNSAFE.sub("", _LINE_BREAK.sub("\n", valid_text(text)))


class PrintableStream:
    """`printable` for a text that arrives in pieces, and may be cut within a sequence."""

    def __init__(self) -> None:
        self._sequence = ""

    def feed(self, piece: str) -> str:
        text = self._sequence + _LINE_BREAK.sub("\n", piece)
        last = [found[0] for found in _UNSAFE.finditer(text) if found.end() == len(text)]
        self._sequence = "".join(last)[:_LONGEST_SEQUENCE]
        return printable(text)


def printable_pieces(pieces: Iterable[str]) -> Iterator[str]:
    return map(PrintableStream().feed, pieces)


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def save(file: File, folder: Path) -> Path:
    """Writes a new file right in the folder, whatever the name says, and replaces none."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    name = PurePosixPath(safe_name(replace(file, name=printable(file.name))).replace(" ", "_"))
    numbered = (f"{name.stem}-{number}{name.suffix}" for number in count(2))
    path = folder / name
    while True:
        try:
            with path.open("xb") as output:
                output.write(file.data)
        except FileExistsError:
            path = folder / next(numbered)
        else:
            return path

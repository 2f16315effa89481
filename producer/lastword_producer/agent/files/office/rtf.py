"""Rich Text Format.

The tables of control words and code pages are striprtf's. Its own reader keeps deleted text, and
drops notes, comments, page headers and text boxes.
"""

import codecs
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from striprtf.striprtf import charset_map, destinations, specialchars

from .output import (
    PLAIN,
    TRACKED_CHANGES,
    Look,
    Output,
    Refused,
    aside,
    comment,
    field_address,
    left_out,
)
from .rtf_layout import Story
from .symbols import UNKNOWN_SYMBOL, is_symbol_font, symbols

MOST_DEPTH = 500
_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?=\{\\rtf)")
_TOKEN = re.compile(
    rb"\\(?P<word>[a-zA-Z]{1,32})(?P<number>-?\d{1,10})? ?"
    rb"|(?P<text>(?:\\'[0-9a-fA-F]{2}|\\[\\{}]|[^\\{}]+)++)"
    rb"|\\(?P<symbol>.)|(?P<brace>[{}])",
    re.S,
)
_ESCAPE = re.compile(rb"\\'(..)|\\(.)|[\r\n]+")
_HEADING_STYLE = re.compile(rb"\{\\s(\d{1,9})\\[^{};]* [hH]eading ([1-9]);")
_TO_A_BRACE = re.compile(rb"[{}]|\\[\\{}]|\\bin(\d+) ?")

_MARGINS = {f"{edge}{page}": edge for edge in ("header", "footer") for page in ("", *"lrf")}
_COLLECTED = {
    *_MARGINS,
    *("footnote", "annotation", "atnauthor", "shptxt", "dptxbxtext"),
    *("listtext", "pntext", "fldinst", "ffl"),
}
"""Groups whose text is set aside, and put in its place when they close."""
_ENTERED = {
    "field",
    "shp",
    "shpgrp",
    "shpinst",
    "do",
    "shppict",
    "nesttableprops",
    "formfield",
    "ud",
}
_LEFT_OUT = {
    "pict": "Picture",
    "NeXTGraphic": "Picture",
    "object": "Embedded object",
    "mmath": "Equation",
}
_SKIPPED = (destinations | {"nonshppict", "listoverridetable"}) - {"fonttbl", "upr"}
_LOOKS = {
    "strike": "is_struck",
    "striked": "is_struck",
    "v": "is_hidden",
    "super": "is_raised",
    "sub": "is_lowered",
}
_WESTERN = "cp1252"
_CODE_PAGES = {"mac": "mac_roman", "pc": "cp437", "pca": "cp850"}
_CHARACTERS = {
    word: sign
    for word, sign in specialchars.items()
    if word not in ("par", "sect", "page", "cell", "row")
} | {"-": "", "_": "-", "nestcell": " | "}


def read(data: bytes, output: Output) -> None:
    if not (start := _START.match(data)):
        raise Refused("damage")
    _Reader(data, start.end(), output).run()


@dataclass(slots=True)
class _Group:
    """The state that a brace saves and restores."""

    story: Story
    kind: str = ""
    """The control word that made this very group special, if any."""
    look: Look = PLAIN
    is_deleted: bool = False
    is_font_table: bool = False
    font: int | None = None
    fallback_length: int = 1
    """How many characters follow each Unicode character, for programs that know no Unicode."""
    address: str = ""


@dataclass
class _Font:
    encoding: str = ""
    name: str = ""


@dataclass
class _Form:
    """A form's check box or list, which has no text of its own."""

    settings: dict[str, int] = field(default_factory=dict)
    choices: list[str] = field(default_factory=list)

    def value(self) -> str:
        chosen = self.settings.get("ffres", 25)
        if chosen == 25:  # It was never touched.
            chosen = self.settings.get("ffdefres", 0)
        if self.settings.get("fftype") == 1:
            return "☒" if chosen else "☐"
        return self.choices[chosen] if 0 <= chosen < len(self.choices) else ""


class _Reader:
    def __init__(self, data: bytes, position: int, output: Output) -> None:
        self._data, self._position, self._output = data, position, output
        self._body = Story(output)
        self._groups = [_Group(self._body)]
        self._fonts: defaultdict[int | None, _Font] = defaultdict(_Font)
        self._default_font: int | None = None
        self._encoding = _WESTERN
        self._to_skip = 0
        self._is_optional = False
        """Whether the next word starts a group that is to be skipped if it is not known."""
        self._headings: dict[int, int] = {}
        """The outline level of each style that is a heading."""
        self._author = ""
        self._form = _Form()
        self._margins: list[str] = []

    def run(self) -> None:
        for token in self._tokens():
            if word := token["word"]:
                self._obey(word.decode(), int(token["number"]) if token["number"] else None)
            elif text := token["text"]:
                self._add_bytes(_ESCAPE.sub(_unescaped, text))
            elif token["brace"] == b"{":
                self._open()
            elif token["brace"]:
                self._close()
            elif (symbol := token["symbol"].decode("latin-1")) == "*":
                self._is_optional = True
            else:
                self._obey("par" if symbol in "\r\n" else symbol, None)
        self._body.close()
        for margin in dict.fromkeys(self._margins):
            self._output.paragraph(margin)

    def _tokens(self) -> Iterator[re.Match[bytes]]:
        """Those of the outermost group. A file that ends before it does was cut short."""
        while token := _TOKEN.match(self._data, self._position):
            self._position = token.end()
            yield token
            if len(self._groups) == 1:
                return
        raise Refused("damage")

    def _open(self) -> None:
        if len(self._groups) > MOST_DEPTH:
            raise Refused("too large")
        self._groups.append(replace(self._groups[-1], kind="", address=""))
        self._to_skip = 0

    def _skip_group(self) -> None:
        depth = 1
        while depth:
            if not (found := _TO_A_BRACE.search(self._data, self._position)):
                raise Refused("damage")
            self._position = found.end() + int(found[1] or 0)
            depth += {b"{": 1, b"}": -1}.get(found[0], 0)
        self._close()

    def _close(self) -> None:
        group, self._to_skip = self._groups.pop(), 0
        outer = self._groups[-1]
        if group.kind == "field" and group.address:
            self._insert(f" ({group.address})")
        if group.kind not in _COLLECTED:
            return
        group.story.close()
        text = group.story.output.text()
        if group.kind in _MARGINS:
            self._margins.append(aside(f"Page {_MARGINS[group.kind]}", text))
        elif group.kind in ("listtext", "pntext"):
            is_number = any(map(str.isalnum, text)) and text not in ("o", UNKNOWN_SYMBOL)
            outer.story.marker = text if is_number else "-" if text else ""
        elif group.kind == "fldinst":
            outer.address = field_address(text)
            self._add(self._form.value())
            self._form = _Form()
        elif group.kind == "ffl":
            self._form.choices.append(text)
        elif group.kind == "atnauthor":
            self._author = text
        elif group.kind == "annotation":
            self._insert(f" {comment(self._author, text)}")
        elif group.kind != "footnote":
            self._insert(text and f" {aside('Text box', text)} ")
        elif not outer.is_deleted:
            self._insert(self._output.footnote(text))

    def _obey(self, word: str, number: int | None) -> None:
        """Does what a control word says. One that is not known changes nothing."""
        group = self._groups[-1]
        is_optional, self._is_optional = self._is_optional, False
        if word in _COLLECTED or word in _ENTERED:
            self._enter(word, group)
        elif word in _LEFT_OUT:
            self._insert(left_out(_LEFT_OUT[word]))
            self._skip_group()
        elif word == "upr":  # Its first group is the second again, without Unicode.
            self._position = self._data.index(b"{", self._position) + 1
            self._open()
            self._skip_group()
        elif word == "stylesheet":
            start = self._position
            self._skip_group()
            headings = _HEADING_STYLE.findall(self._data, start, self._position)
            self._headings = {int(style): int(level) - 1 for style, level in headings}
        elif word == "s" and number in self._headings:
            group.story.obey("outlinelevel", self._headings[number], group.is_deleted)
        elif word in _SKIPPED or (is_optional and word != "cs"):
            self._skip_group()
        elif word == "bin":
            self._position += max(number or 0, 0)
        elif word == "u" and number is not None:
            self._add(self._in_font(chr(number & 0xFFFF)))
            self._to_skip = group.fallback_length
        elif word in _CHARACTERS:
            self._add(_CHARACTERS[word])
        elif not group.story.obey(word, number or 0, group.is_deleted):
            self._format(word, number, group)

    def _enter(self, word: str, group: _Group) -> None:
        group.kind = word
        if word in _COLLECTED:
            group.story, group.look = Story(self._output.inner()), PLAIN

    def _format(self, word: str, number: int | None, group: _Group) -> None:
        """Obeys a word about characters, if it is one."""
        if word in _LOOKS:
            group.look = group.look._replace(**{_LOOKS[word]: number != 0})
        elif word == "nosupersub":
            group.look = group.look._replace(is_raised=False, is_lowered=False)
        elif word == "plain":
            group.look, group.is_deleted, group.font = PLAIN, False, None
        elif word in ("deleted", "mvf"):
            group.is_deleted = number != 0
            self._output.note(TRACKED_CHANGES)
        elif word == "revised":
            self._output.note(TRACKED_CHANGES)
        elif word == "f":
            group.font = number
        elif word == "uc":
            group.fallback_length = max(number or 0, 0)
        elif word == "deff":
            self._default_font = number
        elif word == "fonttbl":
            group.is_font_table = True
        elif word == "fcharset":
            self._fonts[group.font].encoding = _known(charset_map.get(number or 0, ""))
        elif word == "ansicpg" or word in _CODE_PAGES:
            self._encoding = _known(_CODE_PAGES.get(word, f"cp{number}")) or self._encoding
        elif word in ("fftype", "ffres", "ffdefres"):
            self._form.settings[word] = number or 0

    def _add_bytes(self, data: bytes) -> None:
        skipped = min(self._to_skip, len(data))
        data, self._to_skip = data[skipped:], self._to_skip - skipped
        font = self._font()
        if self._groups[-1].is_font_table:
            font.name = font.name or data.decode("latin-1").partition(";")[0].strip()
        elif is_symbol_font(font.name):
            self._add(symbols(data.decode("latin-1"), font.name))
        else:
            # Simple programs call their only font Western, whatever code page they write in.
            is_nominal = self._groups[-1].font is None and font.encoding == _WESTERN
            encoding = self._encoding if is_nominal or not font.encoding else font.encoding
            self._add(data.decode(encoding, "replace"))

    def _font(self) -> _Font:
        chosen = self._groups[-1].font
        return self._fonts[self._default_font if chosen is None else chosen]

    def _in_font(self, sign: str) -> str:
        font = self._font().name
        return symbols(sign, font) if is_symbol_font(font) or "\uf000" <= sign <= "\uf0ff" else sign

    def _add(self, text: str) -> None:
        group = self._groups[-1]
        if text and not (group.is_deleted or group.is_font_table):
            group.story.add(text, group.look)

    def _insert(self, text: str) -> None:
        """Adds words of our own, which take on no formatting."""
        if not (group := self._groups[-1]).is_deleted:
            group.story.add(text)


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 16)]) if escape[1] else escape[2] or b""


def _known(encoding: str) -> str:
    try:
        return codecs.lookup(encoding).name
    except LookupError:
        return ""

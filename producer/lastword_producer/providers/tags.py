"""Turns inline reasoning tags into reasoning, however the text is cut into deltas.

Outside code, a tag is read by where it stands:

- An opening tag before any text starts reasoning.
- A later one holds back what follows: reasoning if it is closed, and text after all if not.
- A closing tag with no opening one means that all the text so far was reasoning.
- A tag that stands in a sentence like a word is only being talked about, and is text.
"""

import re

from lastword_producer.providers.base import Sink

_NAMES = ("think", "thinking", "reasoning", "reasoning_scratchpad")
_TAGS = [f"<{slash}{name}>" for name in _NAMES for slash in ("", "/")]
_TAG_STARTS = {tag[:length] for tag in _TAGS for length in range(1, len(tag) + 1)}
_LONGEST = max(map(len, _TAGS))

_SPECIAL = re.compile("[<`~]")
_TOKEN = re.compile("|".join([*_TAGS, "`{1,16}", "~{1,16}"]), re.IGNORECASE | re.ASCII)
_LINE_START = re.compile(r"\n[ \t>*+\d.-]*\Z")
_BEFORE_A_WORD = re.compile(r"""([\w,:] |["'“‘(*])\Z""")
_AFTER_A_WORD = """ .,;:!?"'”’)*"""


class TagFilter:
    """Passes one attempt's output on to a sink, and remembers what the sink holds."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._undecided = ""  # the end of the input, which may yet become a token
        self._before = "\n"  # the end of the text
        self._span = ""  # the marker of code that was opened on this line
        self._fence = ""
        self._closer = ""  # the tag that ends the open block
        self._held: list[str] = []  # an open block that follows text, with its tag
        self._used: set[str] = set()  # the closing tags of blocks so far
        self._quoted: set[str] = set()  # closing tags whose opening tag was a word

    @property
    def shown(self) -> str:
        return "".join(self._text)

    def text(self, delta: str) -> None:
        if self._undecided or _SPECIAL.search(delta):
            self._scan(self._undecided + delta, more=True)
        else:
            self._pass(delta)

    def reasoning(self, delta: str) -> None:
        if delta:
            self._reasoning.append(delta)
            self._sink.reasoning(delta)

    def finish(self, truncated: bool) -> None:
        self._scan(self._undecided, more=False)
        if self._held and truncated:
            self.reasoning("".join(self._held[1:]))
        elif self._held:
            self._show("".join(self._held))

    def withdraw(self) -> None:
        if self._text or self._reasoning:
            self._text, self._reasoning, self._before = [], [], "\n"
            self._sink.reset()

    def _scan(self, source: str, more: bool) -> None:
        done, end = 0, len(source)
        for match in _TOKEN.finditer(source):
            if more and match.end() == end:  # what a token means depends on what follows it
                end = match.start()
                break
            self._pass(source[done : match.start()])
            done = match.end()
            self._token(match[0], source[done : done + 1])
        else:
            start = source.rfind("<", max(done, end - _LONGEST))
            if more and start >= 0 and source[start:].lower() in _TAG_STARTS:
                end = start
        self._pass(source[done:end])
        self._undecided = source[end:]

    def _token(self, token: str, following: str) -> None:
        if self._closer:
            if token.lower() == self._closer:
                self.reasoning("".join(self._held[1:]))
                self._closer, self._held = "", []
            else:
                self._pass(token)
        elif token[0] != "<":
            self._track_code(token)
            self._show(token)
        elif self._span or self._fence:
            self._show(token)
        else:
            is_word = following in _AFTER_A_WORD and bool(_BEFORE_A_WORD.search(self._before))
            if token[1] == "/":
                self._orphan(token, is_word)
            else:
                self._open(token, is_word)

    def _open(self, tag: str, is_word: bool) -> None:
        closer = f"</{tag[1:].lower()}"
        if is_word:
            self._quoted.add(closer)
            self._show(tag)
        else:
            self._used.add(closer)
            self._closer = closer
            self._held = [tag] if self._text else []

    def _orphan(self, tag: str, is_word: bool) -> None:
        if is_word or tag.lower() in self._quoted:
            self._show(tag)
        elif tag.lower() not in self._used:  # a repeated one must not take the answer away
            self._used.add(tag.lower())
            if self._text:
                thought = "".join(self._reasoning + self._text)
                self.withdraw()
                self.reasoning(thought)

    def _track_code(self, marker: str) -> None:
        if self._span:
            if marker == self._span:
                self._span = self._fence = ""
        elif self._fence:
            if marker.startswith(self._fence) and _LINE_START.search(self._before):
                self._fence = ""
        elif len(marker) >= 3 and _LINE_START.search(self._before):
            self._span = self._fence = marker
        elif marker[0] == "`":
            self._span = marker

    def _pass(self, piece: str) -> None:
        if not self._closer:
            self._show(piece)
        elif self._held:
            self._held.append(piece)
        else:
            self.reasoning(piece)

    def _show(self, piece: str) -> None:
        if not self._text:
            piece = piece.lstrip()
        if piece:
            if self._span and "\n" in piece:
                self._span = ""
            self._before = (self._before + piece)[-16:]
            self._text.append(piece)
            self._sink.text(piece)

"""Cuts Markdown that arrives in parts into sentences that can be read aloud."""

import re
from collections.abc import Iterator
from itertools import chain

from lastword_shared.text.blocks import Piece
from lastword_shared.text.body import Body
from lastword_shared.text.inline import has_open_mark
from lastword_shared.text.splice import clip, join
from lastword_shared.text.stream import PieceStream

LONGEST = 400
_END = re.compile(r"""[.!?…]["'”’)]*\s|[。！？][”」』]?|\n""")
_NO_END = re.compile(r"(?i)(\b(mr|mrs|ms|dr|prof|st|vs|e\.g|i\.e)|^\s*\d+)\. \Z")
_UNSPOKEN = re.compile(r"https?://\S+|[|①-⑳•]")


class Sentences:
    def __init__(self) -> None:
        self._pieces = PieceStream()
        self._settled = Body("")
        self._said = 0
        """How much is said of the settled text and of what follows it."""

    def feed(self, text: str) -> list[str]:
        self._settled = join([self._settled, *map(_speakable, self._pieces.feed(text))])
        return self._take("")

    def pause(self) -> list[str]:
        """The text has stopped for a while, so a full stop at its end does end a sentence."""
        return self._take(" ")

    def close(self) -> list[str]:
        self._settled = join([self._settled, *map(_speakable, self._pieces.unsettled), Body("\n")])
        self._pieces = PieceStream()
        return self._take("")

    def _take(self, suffix: str) -> list[str]:
        # A line with a bar in it may yet turn out to be a table, which reads differently.
        ahead = [_speakable(p) for p in self._pieces.unsettled[:1] if "|" not in p.body.text]
        body, settled = join([self._settled, *ahead, Body(suffix)]), len(self._settled.text)
        sentences = []
        while end := next(_ends(body, self._said, settled), 0):
            sentences.append(" ".join(_UNSPOKEN.sub(" ", body.text[self._said : end]).split()))
            self._said = min(end, len(body.text) - len(suffix))
        done = min(self._said, settled)
        self._settled, self._said = clip(self._settled, done, settled), self._said - done
        return [sentence for sentence in sentences if any(map(str.isalnum, sentence))]


def _speakable(piece: Piece) -> Body:
    """Inline code is read, since it is usually a word of its sentence."""
    if piece.line.kind in ("code", "fence"):
        return Body("")
    return clip(piece.body, len(piece.lead), len(piece.body.text))


def _ends(body: Body, start: int, settled: int) -> Iterator[int]:
    """Where the sentence at `start` may end. Past `settled`, an open mark may yet be closed."""
    ahead = body.text[start : start + LONGEST]
    lengths = (end.end() for end in _END.finditer(ahead))
    whole = (length for length in lengths if not _NO_END.search(ahead, max(length - 16, 0), length))
    forced = [ahead.rfind(" ") + 1 or LONGEST] if len(ahead) == LONGEST else []
    for end in (start + length for length in chain(whole, forced)):
        if end <= settled or not has_open_mark(clip(body, start, end)):
            yield end

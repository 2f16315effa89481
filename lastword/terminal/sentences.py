"""Cuts Markdown that arrives in pieces into sentences that can be read aloud."""

import re

from lastword.terminal.markdown import Fence
from lastword.terminal.rows import shape_of
from lastword_shared.text.inline import has_open_mark, render_inline

LONGEST = 400
_END = re.compile(r"""[.!?…]["'”’)*_]*\s|[。！？][”」』]?""")
_NO_END = re.compile(r"(?i)(\b(mr|mrs|ms|dr|prof|st|vs|e\.g|i\.e)|^\s*\d+)\.\s\Z")
_MAY_BE_FENCE = re.compile(r"\s*(```|~~~)")
_UNSPOKEN = re.compile(r"https?://\S+|\|")


class Sentences:
    def __init__(self) -> None:
        self._line = ""
        self._fence: Fence | None = None

    def feed(self, text: str) -> list[str]:
        *lines, rest = (self._line + text).split("\n")
        found: list[str] = []
        for line in lines:
            if self._fence:
                self._fence = None if self._fence.is_closed_by(line) else self._fence
            elif fence := Fence.opened_by(line):
                self._fence = fence
            else:
                sentences, last = _cut(line)
                found += [*sentences, last]
        if not (self._fence or _MAY_BE_FENCE.match(rest)):
            sentences, rest = _cut(rest)
            found += sentences
        self._line = rest
        spoken = map(_spoken, found)
        return [sentence for sentence in spoken if any(map(str.isalnum, sentence))]

    def pause(self) -> list[str]:
        """The text has stopped for a while, so a full stop at its end does end a sentence."""
        if self._fence or not self._line.endswith((".", "!", "?")):
            return []
        return self.feed(" ")


def _cut(line: str) -> tuple[list[str], str]:
    """The whole sentences of a line, and the rest."""
    sentences: list[str] = []
    start = 0
    while True:
        ahead = line[start : start + LONGEST]
        ends = (end.end() for end in _END.finditer(ahead) if _is_whole(ahead[: end.end()]))
        length = next(ends, 0)
        if not length and len(ahead) == LONGEST:
            length = ahead.rfind(" ") + 1 or LONGEST
        if not length:
            return sentences, ahead
        sentences.append(ahead[:length])
        start += length


def _is_whole(sentence: str) -> bool:
    return not _NO_END.search(sentence) and not has_open_mark(render_inline(sentence))


def _spoken(source: str) -> str:
    """Inline code is read, since it is usually a word of its sentence."""
    return " ".join(_UNSPOKEN.sub(" ", render_inline(shape_of(source)[1]).text).split())

"""Where a page ends, and its form when it is finished and while its text is still coming."""

import re
from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import NamedTuple

import regex

from . import continued
from .body import Body, Layout, Span, clip, plain_text, trim, without_spans
from .fences import close_fences, open_fence, without_last_opener
from .tables import open_header

_GRAPHEME = regex.compile(r"\X")
_LONGEST_GRAPHEME = 128
_FLAG_HALVES = "".join(map(chr, range(0x1F1E6, 0x1F200)))
_HOLD_THE_CURSOR = ("pre", "table", "header", "cell")
_EMPTY_CODE = re.compile(
    r"[ \t>]*+(`{3,}+|~{3,}+)[\w+#.-]*+\s*?\n[ \t>]*+\1[`~]*+[ \t\r]*+(?:\n|\Z)"
)


class Cut(NamedTuple):
    full: list[Body]
    rest: Body
    """The text after the full pages, which fits on one more."""
    last: Body
    """That page. Empty if there is nothing to see on it."""


@dataclass(frozen=True, slots=True)
class Cutter:
    layout: Layout
    room: int
    quote: bool

    def cut(self, text: Body) -> Cut:
        full = []
        while (last := self._fitted(text, len(text.text))) is None:
            end, resume = self._break(text)
            if (page := self._page(clip(text, 0, end))).text:
                full.append(page)
            if self.layout.markup == "blocks":
                text = continued.rest_of(text, end, resume, self._can_repeat)
            elif self.layout.markup == "markdown":
                text = self._reopened(text.text, end, resume)
            else:
                text = clip(text, resume, len(text.text))
        return Cut(full, text, last)

    def _page(self, text: Body) -> Body:
        """`text` as a message of its own. Empty if there is nothing to see."""
        markup = self.layout.markup
        text = continued.page_of(text) if markup == "blocks" else trim(text)
        if markup == "markdown":
            text = self._closed(text.text)
        if not self.quote or not text.text:
            page = Body(text.text, text.spans, markup)
        elif markup in ("spans", "blocks"):
            quote = Span("expandable_blockquote", 0, len(text.text))
            page = Body(text.text, (*text.spans, quote), markup)
        else:
            page = Body("> " + text.text.replace("\n", "\n> "), (), markup)
        return page if len(page.spans) <= self.layout.max_spans else without_spans(page)

    def _fitted(self, text: Body, end: int) -> Body | None:
        """The page for `text` up to `end`, if it is within the limits."""
        most = self.layout.max_spans
        # Spans that are too many from the very first character cannot be helped by a cut.
        if end > self.room or (len(text.spans) > most and 0 < text.spans[most].start < end):
            return None
        page = self._page(text if end == len(text.text) else clip(text, 0, end))
        forms = (page.text, plain_text(page)) if page.spans else (page.text,)
        fits = max(map(self.layout.measure, forms)) <= self.room
        return page if fits and self.layout.accepts(page) else None

    def _break(self, text: Body) -> tuple[int, int]:
        """Where the first page ends, and where the next one starts."""
        ends = range(1, min(len(text.text), self.room + 1))
        most = bisect_left(ends, True, key=lambda end: not self._fitted(text, end))
        breakable = continued.breakable(text)
        while most > 1:
            end, resume = _best_break(breakable, most)
            if self._fitted(text, end):
                return end, resume
            most = end - 1  # a shorter text can be the larger page, with a fence to close
        return 1, 1

    def _closed(self, source: str) -> Body:
        if (shorter := without_last_opener(source)) != source:
            source = trim(Body(shorter)).text
        fence = open_fence(source)
        if fence and self._can_carry(fence.opener + fence.closer):
            source = close_fences(source)
        return Body("" if _EMPTY_CODE.fullmatch(source) else source)

    def _reopened(self, text: str, end: int, resume: int) -> Body:
        """The Markdown after a cut, under the fence or the table's header that it stood under."""
        before, rest = text[:end], Body(text[resume:])
        if not (fence := open_fence(before)):
            is_row = text[end:resume] == "\n" and "|" in rest.text.partition("\n")[0]
            header = open_header(before) if is_row and not self.quote else ""
            repeats = header and len(header) < len(before) and self._can_carry(header)
            return Body(f"{header}\n{rest.text}") if repeats else rest
        if not self._can_carry(fence.opener + fence.closer):
            return rest
        if len(before) <= len(fence.opener) + 1:
            return rest  # reopening would undo the cut
        source = f"{fence.opener}\n{rest.text}"
        empty = _EMPTY_CODE.match(source)
        return Body(source[empty.end() :] if empty and empty[0].endswith("\n") else source)

    def _can_carry(self, lines: str) -> bool:
        return self.layout.measure(lines) <= self.room // 2

    def _can_repeat(self, header: Body) -> bool:
        return self._can_carry(plain_text(header)) and len(header.spans) < self.layout.max_spans / 2


def _best_break(text: str, most: int) -> tuple[int, int]:
    """Where to end a page of at most `most` characters, and where the text goes on."""
    for separator, least in (("\n\n", most // 2), ("\n\r\n", most // 2), ("\n", most // 4)):
        if (end := text.rfind(separator, least, most + 1)) > 0:
            return end, end + len(separator)
    return word_break(text, most)


def first_grapheme(text: str) -> str:
    return found[0] if (found := _GRAPHEME.match(text[:_LONGEST_GRAPHEME])) else ""


def word_break(text: str, most: int) -> tuple[int, int]:
    """A break after the last word that fits in `most` characters, or else the last grapheme."""
    end = most + 1
    while (end := text.rfind(" ", most // 2, end)) > 0:
        after = text[end + 1 : end + 2]
        # A space can carry a combining mark, and a fence must not come to start a line.
        if after not in "`~" and len(_GRAPHEME.findall(text[end - 1 : end + 2])) == 3:
            return end, end + 1
    end = _grapheme_start(text, most) or most
    return end, end


def _grapheme_start(text: str, index: int) -> int:
    """Where the grapheme that holds `text[index]` starts, or 0 if that is out of reach."""
    start = max(index - _LONGEST_GRAPHEME, 0)
    start -= (start - len(text[:start].rstrip(_FLAG_HALVES))) % 2
    *earlier, last = _GRAPHEME.findall(text[start : index + 1])
    return index + 1 - len(last) if earlier else 0


def with_cursor(body: Body, cursor: str) -> Body:
    """`body` with the cursor after its text. A page that ends in a block has it in the block."""
    text = body.text
    end = len(text)
    if body.markup == "markdown" and text.endswith(("```", "~~~")):
        above = text.rpartition("\n")[0]
        if open_fence(above):
            end = len(above)
    spans = body.spans
    if body.markup == "blocks":
        spans = tuple(
            replace(span, end=end + len(cursor))
            if span.end == end and span.style in _HOLD_THE_CURSOR
            else span
            for span in spans
        )
    return replace(body, text=text[:end] + cursor + text[end:], spans=spans)


def opening(body: Body, characters: int) -> Body:
    """The first few words of a page, never blank."""
    # The same length with one kind of space, as a line break ends a word too.
    words = body.text.replace("\n", " ")
    most = max(characters, len(first_grapheme(words)))
    while most < len(words):
        start = trim(clip(body, 0, word_break(words, most)[0]))
        if body.markup == "markdown":
            source = trim(Body(without_last_opener(start.text))).text
            start = replace(body, text=close_fences(source))
        if start.text:
            return start
        most *= 2
    return body

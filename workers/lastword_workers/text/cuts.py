"""Where a page ends, and the form that it takes."""

import re
from bisect import bisect_left
from dataclasses import dataclass

import regex

from lastword_workers.text.body import Body, Layout, Span
from lastword_workers.text.fences import close_fences, open_fence, without_last_opener
from lastword_workers.text.splice import clip, plain_text, trim, without_spans

_GRAPHEME = regex.compile(r"\X")
_EMPTY_CODE = re.compile(
    r"[ \t>]*+(`{3,}+|~{3,}+)[\w+#.-]*+\s*?\n[ \t>]*+\1[`~]*+[ \t\r]*+(?:\n|\Z)"
)


@dataclass(frozen=True, slots=True)
class Cutter:
    layout: Layout
    room: int
    quote: bool

    def cut(self, text: Body) -> tuple[list[Body], Body]:
        """The pages that `text` fills, and the rest of it, which fits on one more."""
        pages = []
        while not self._fits(text, len(text.text)):
            end, resume = self._break(text)
            if (page := self.page(clip(text, 0, end))).text:
                pages.append(page)
            text = self._reopened(text.text[:end], clip(text, resume, len(text.text)))
        return pages, text

    def page(self, text: Body) -> Body:
        """`text` as a message of its own. Empty if there is nothing to see."""
        markup = self.layout.markup
        text = trim(text)
        if markup == "markdown":
            text = self._closed(text.text)
        if not self.quote or not text.text:
            page = Body(text.text, text.spans, markup)
        elif markup == "spans":
            page = Body(text.text, (Span("expandable_blockquote", 0, len(text.text)),), markup)
        else:
            page = Body("> " + text.text.replace("\n", "\n> "), (), markup)
        return page if len(page.spans) <= self.layout.max_spans else without_spans(page)

    def _fits(self, text: Body, end: int) -> bool:
        most = self.layout.max_spans
        # Spans that are too many from the very first character cannot be helped by a cut.
        if end > self.room or (len(text.spans) > most and 0 < text.spans[most].start < end):
            return False
        page = self.page(text if end == len(text.text) else clip(text, 0, end))
        plain, measure = plain_text(page), self.layout.measure
        return measure(plain) <= self.room and (
            len(plain) == len(page.text) or measure(page.text) <= self.room
        )

    def _break(self, text: Body) -> tuple[int, int]:
        """Where the first page ends, and where the next one starts."""
        ends = range(1, min(len(text.text), self.room + 1))
        most = bisect_left(ends, True, key=lambda end: not self._fits(text, end))
        while most > 1:
            end, resume = best_break(text.text, most)
            if self._fits(text, end):
                return end, resume
            most = end - 1  # a shorter text can be the larger page, with a fence to close
        return 1, 1

    def _closed(self, source: str) -> Body:
        source = trim(Body(without_last_opener(source))).text
        fence = open_fence(source)
        if fence and self._can_carry(fence.opener + fence.closer):
            source = close_fences(source)
        return Body("" if _EMPTY_CODE.fullmatch(source) else source)

    def _reopened(self, before: str, rest: Body) -> Body:
        fence = open_fence(before) if self.layout.markup == "markdown" else None
        if not fence or not self._can_carry(fence.opener + fence.closer):
            return rest
        if len(before) <= len(fence.opener) + 1:
            return rest  # reopening would undo the cut
        source = f"{fence.opener}\n{rest.text}"
        empty = _EMPTY_CODE.match(source)
        return Body(source[empty.end() :] if empty and empty[0].endswith("\n") else source)

    def _can_carry(self, fence_lines: str) -> bool:
        return self.layout.measure(fence_lines) <= self.room // 2


def best_break(text: str, most: int) -> tuple[int, int]:
    """Where to end a page of at most `most` characters, and where the text goes on."""
    for separator, least in (("\n\n", most // 2), ("\n\r\n", most // 2), ("\n", most // 4)):
        if (end := text.rfind(separator, least, most + 1)) > 0:
            return end, end + len(separator)
    return word_break(text, most)


def word_break(text: str, most: int) -> tuple[int, int]:
    """As `best_break`, at the last word that fits, or else the last grapheme."""
    end = most + 1
    while (end := text.rfind(" ", most // 2, end)) > 0:
        after = text[end + 1 : end + 2]
        # A space can carry a combining mark, and a fence must not come to start a line.
        if after not in "`~" and len(_GRAPHEME.findall(text[end - 1 : end + 2])) == 3:
            return end, end + 1
    window = text[: most + 1]
    end = len(window) - len(_GRAPHEME.findall(window)[-1]) or most
    return end, end

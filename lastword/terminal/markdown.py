"""Markdown that arrives in pieces, as rows that never have to change once they are printed.

Source is used up as its rows are handed out, so nothing is printed twice whatever happens to the
width. Only the end of the unfinished line, or an unfinished table, waits in the preview.
"""

import re
from dataclasses import dataclass, field, replace
from itertools import takewhile

from rich.text import Text

from lastword.terminal import rows
from lastword_shared.text.inline import has_open_mark, render_inline

_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})\s*(.*)")
_RULE = re.compile(r" {0,3}(-{3,}|\*{3,}|_{3,}) *")
PREVIEW_ROWS = 6
_CODE_CONTEXT = 60
_LONGEST_MARKS = 120
"""How much longer than its text the source of one row is taken to be."""


@dataclass
class Fence:
    mark: str
    language: str
    lines: list[str] = field(default_factory=list)

    @classmethod
    def opened_by(cls, line: str) -> "Fence | None":
        found = _FENCE.fullmatch(line)
        return cls(found[1], found[2].strip()) if found else None

    def is_closed_by(self, line: str) -> bool:
        return line.strip().startswith(self.mark) and not line.strip().strip(self.mark[0])


class MarkdownStream:
    def __init__(self) -> None:
        self._line = ""
        self._continued: rows.Shape | None = None
        """The shape of the unfinished line, once its first rows have been handed out."""
        self._fence: Fence | None = None
        self._table: list[str] = []
        self._gap: list[Text] = []
        """A blank row, which is due only if more text follows."""

    def feed(self, text: str, width: int) -> list[Text]:
        *lines, self._line = (self._line + text).split("\n")
        return self._finish(lines, width) + self._full_rows(width)

    def close(self, width: int) -> list[Text]:
        lines, self._line = [self._line] if self._line else [], ""
        return self._finish(lines, width) + self._end_table(width)

    def preview(self, width: int) -> list[Text]:
        line = self._line[-PREVIEW_ROWS * width :]
        if self._fence:
            is_code = line.strip(f"{self._fence.mark[0]} ")
            shown = self._code(self._fence, [line], width) if is_code else []
        elif self._table or self._is_table(line):
            recent = [*self._table[-PREVIEW_ROWS:], line]
            shown = [rows.wrap(Text(each, "dim"), width)[0] for each in recent if each]
        else:
            shown = self._prose(line, width) if line.strip("`~#*- ") else []
        return (self._gap + shown)[-PREVIEW_ROWS:] if shown else []

    def _finish(self, lines: list[str], width: int) -> list[Text]:
        done: list[Text] = []
        at = 0
        while at < len(lines):
            if fence := self._fence:
                block = list(takewhile(lambda line: not fence.is_closed_by(line), lines[at:]))
                done += self._after_gap(self._code(fence, block, width))
                fence.lines += block
                at += len(block)
                if at < len(lines):
                    self._fence = None
            elif self._is_table(lines[at]):
                self._table.append(lines[at])
            else:
                done += self._end_table(width) + self._after_gap(self._block(lines[at], width))
                self._continued = None
            at += 1
        return done

    def _block(self, line: str, width: int) -> list[Text]:
        if self._continued:
            return self._prose(line, width)
        if not line.strip():
            self._gap = [Text()]
            return []
        if fence := Fence.opened_by(line):
            self._fence = fence
            return rows.wrap(Text(fence.language, "dim"), width) if fence.language else []
        return [Text("─" * width, "dim")] if _RULE.fullmatch(line) else self._prose(line, width)

    def _full_rows(self, width: int) -> list[Text]:
        """Hands out all rows of the unfinished line but its last, if the source can be cut so."""
        if self._fence or self._table or self._is_table(self._line):
            return []
        shape, source = self._shaped(self._line)
        *full, last = shape.rows(rows.inline(source), width)
        if not full or (len(full) < PREVIEW_ROWS and has_open_mark(render_inline(source))):
            return []
        rest = last.plain[len(shape.hang) :]
        latest = len(source.rstrip()) - len(rest)
        for cut in range(latest, max(latest - _LONGEST_MARKS, 0), -1):
            if rest and rows.inline(source[cut:]).plain.rstrip() == rest:
                self._line, self._continued = source[cut:], replace(shape, lead=shape.hang)
                return self._after_gap(full)
        return []

    def _shaped(self, line: str) -> tuple[rows.Shape, str]:
        return (self._continued, line) if self._continued else rows.shape_of(line)

    def _prose(self, line: str, width: int) -> list[Text]:
        shape, source = self._shaped(line)
        return shape.rows(rows.inline(source), width)

    def _code(self, fence: Fence, lines: list[str], width: int) -> list[Text]:
        return rows.code(lines, fence.language, fence.lines[-_CODE_CONTEXT:], width)

    def _is_table(self, line: str) -> bool:
        return not self._continued and line.lstrip().startswith("|")

    def _end_table(self, width: int) -> list[Text]:
        lines, self._table = self._table, []
        return self._after_gap(rows.table(lines, width)) if lines else []

    def _after_gap(self, done: list[Text]) -> list[Text]:
        if not done:
            return []
        gap, self._gap = self._gap, []
        return gap + done

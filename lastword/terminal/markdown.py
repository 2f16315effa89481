"""Markdown that arrives in parts, as rows that never have to change once they are printed."""

from collections.abc import Iterable, Iterator
from copy import copy
from itertools import groupby

from rich.text import Text

from lastword.terminal import rows
from lastword_shared.text.blocks import Piece
from lastword_shared.text.stream import PieceStream

_PREVIEW_ROWS = 12
_CODE_CONTEXT = 2000  # A string or a comment is seen if it began within this many characters.
_TABLE_ROWS = 100  # A longer table is printed in parts, so that no step has all of it to draw.


class MarkdownStream:
    def __init__(self) -> None:
        self._pieces = PieceStream()
        self._table: tuple[Piece, ...] = ()
        self._code = ""
        self._last_row: tuple[rows.Shape, Text] | None = None
        """The end of a line that is not finished, to which more words may be added."""
        self._gap: list[Text] = []
        """A blank row, which is due only if more text follows."""

    def feed(self, text: str, width: int) -> list[Text]:
        return list(self._add(self._pieces.feed(text), width))

    def close(self, width: int) -> list[Text]:
        return [*self._add(self._pieces.unsettled, width), *self._finish(width)]

    def preview(self, width: int) -> list[Text]:
        trial = copy(self)  # Closing changes no value in place, so a shallow copy is enough.
        trial._table = self._table[-_PREVIEW_ROWS:]
        return trial.close(width)[-_PREVIEW_ROWS:]

    def _add(self, pieces: Iterable[Piece], width: int) -> Iterator[Text]:
        for line, run in groupby(pieces, lambda piece: piece.line):
            if self._table and line.kind != "table":
                yield from self._finish(width)
            if line.kind == "code":  # The lines are coloured together, which is much faster.
                code = "".join(piece.body.text for piece in run)
                coloured = rows.coloured(code, line.language, self._code)
                self._code = (self._code + code)[-_CODE_CONTEXT:]
                yield from self._write(coloured, rows.shape_of(line, ""), width)
                continue
            self._code = ""
            for piece in run:
                if line.kind == "table":
                    if len(self._table) == _TABLE_ROWS:
                        yield from self._finish(width)
                    self._table += (piece,)
                elif line.kind == "blank":
                    self._gap = [Text()]
                elif line.kind == "rule":
                    yield from self._after_gap([Text("─" * width, "dim")])
                else:
                    shape = rows.shape_of(line, piece.lead)
                    yield from self._write(rows.words(piece), shape, width)

    def _finish(self, width: int) -> Iterator[Text]:
        if self._last_row:
            yield from self._write(Text("\n"), self._last_row[0], width)
        if self._table:
            yield from self._after_gap(rows.table(self._table, width))
            self._table = ()

    def _write(self, text: Text, shape: rows.Shape, width: int) -> Iterator[Text]:
        if self._last_row:
            shape, text, self._last_row = self._last_row[0], self._last_row[1] + text, None
        *lines, unfinished = text.split(allow_blank=True)
        wrapped = [row for line in lines for row in shape.wrap(line, width)]
        if unfinished:
            *wrapped, last = *wrapped, *shape.wrap(unfinished, width)
            if unfinished.plain[-1] == " " != last.plain[-1:]:  # Wrapping cut the space off.
                last.append(" ")
            self._last_row = shape._replace(lead=shape.hang) if wrapped else shape, last
        yield from self._after_gap(shape.set(wrapped))

    def _after_gap(self, done: list[Text]) -> list[Text]:
        if not done:
            return []
        gap, self._gap = self._gap, []
        return gap + done

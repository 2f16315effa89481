"""The paragraphs and tables of an RTF file, which has only marks for where they end."""

from bisect import bisect
from dataclasses import dataclass

from .output import MERGED_ABOVE, MERGED_LEFT, PLAIN, Look, Output, Refused, Run, joined

_EDGE_TWIPS = 30
"""Edges of cells that are no further apart than this are the same."""


@dataclass
class _Row:
    """The cells of a table's row, and their right edges. A merged cell may just be a wide one."""

    cells: list[str]
    edges: list[int]


class Story:
    """One flow of text: the body, a note, a header, a text box or a list's marker."""

    def __init__(self, output: Output) -> None:
        self.output = output
        self.marker = ""
        self._depth = 0
        self._level: int | None = None
        self._is_in_table = False
        self._edges: list[int] = []
        self._merges: dict[int, str] = {}
        self._runs: list[Run] = []
        self._lines: list[str] = []
        self._cells: list[str] = []
        self._rows: list[_Row] = []
        self._held = 0

    def add(self, text: str, look: Look = PLAIN) -> None:
        self._held += len(text)
        if self._held > self.output.room:
            raise Refused("too long")
        self._runs.append((text, look))

    def obey(self, word: str, number: int, is_deleted: bool) -> bool:
        """Obeys a word about paragraphs or tables, and returns whether it is one."""
        if word in ("par", "sect", "page"):
            if not is_deleted:
                self._end_paragraph()
            elif not self._runs:
                self.marker = ""
        elif word == "pard":
            self._depth, self._level, self._is_in_table = 0, None, False
        elif word == "ilvl":
            self._depth = max(number, 0)
        elif word == "outlinelevel":
            self._level = number if 0 <= number < 9 else None
        elif word == "intbl":
            self._is_in_table = True
        elif word == "cell":
            self._end_cell()
        elif word == "row":
            self._end_row()
        elif word == "nestrow":
            self._end_paragraph(is_in_cell=True)
        elif word == "trowd":
            self._edges, self._merges = [], {}
        elif word == "cellx":
            self._edges.append(number)
        elif word in ("clmrg", "clvmrg"):
            self._merges[len(self._edges)] = MERGED_LEFT if word == "clmrg" else MERGED_ABOVE
        else:
            return False
        return True

    def _end_paragraph(self, is_in_cell: bool = False) -> None:
        text, marker = joined(self._runs), self.marker
        self._runs, self.marker = [], ""
        if self._is_in_table or is_in_cell:
            self._lines.append(f"{marker} {text}".strip() if text.strip() else "")
            return
        self._end_table()
        self._held = 0
        if self._level is not None and text.strip():
            self.output.heading(f"{marker} {text}", self._level + 1)
        elif marker:
            self.output.item(marker, text, self._depth)
        else:
            self.output.paragraph(text)

    def _end_cell(self) -> None:
        self._end_paragraph(is_in_cell=True)
        self._cells.append("\n".join(filter(None, self._lines)))
        self._lines = []
        self._held += 1

    def _end_row(self) -> None:
        cells = [text or self._merges.get(at, "") for at, text in enumerate(self._cells)]
        if any(self._cells):
            self._rows.append(_Row(cells, self._edges[: len(cells)]))
        self._cells = []

    def close(self) -> None:
        if self._lines:
            self._end_cell()
        self._end_row()
        self._is_in_table = False
        self._end_paragraph()

    def _end_table(self) -> None:
        """The row with the most cells gives the columns."""
        rows, self._rows = self._rows, []
        columns = max((row.edges for row in rows), key=len, default=[])
        for row in rows:
            cells: list[str] = []
            for at, text in enumerate(row.cells):
                cells.append(text)
                if at < len(row.edges) < len(columns):
                    reach = bisect(columns, row.edges[at] + _EDGE_TWIPS)
                    cells += [MERGED_LEFT] * (reach - len(cells))
            self.output.row(cells)

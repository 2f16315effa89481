"""One sheet of a workbook of any format, written as a table with its row numbers and letters."""

from collections import defaultdict

from openpyxl.utils import get_column_letter

from .output import MOST_COLUMNS, Output, Refused

MOST_CELLS = 5_000_000
"""In one sheet of the file, counting those that hold only formatting."""


def unsaved(formula: str) -> str:
    """What stands for a formula that no program has calculated."""
    formula = formula.removeprefix("=")
    return f"[Formula with no saved value{f': ={formula}' if formula else ''}]"


def cell_name(row: int, column: int) -> str:
    return f"{get_column_letter(column)}{row}"


class Sheet:
    """Rows and columns count from 1. Empty ones cost nothing, and are left out."""

    def __init__(self, output: Output, name: str, is_hidden: bool) -> None:
        self.hidden_rows: set[int] = set()
        self._hidden_columns = bytearray(MOST_COLUMNS + 1)
        self._output = output
        self._rows: defaultdict[int, dict[int, str]] = defaultdict(dict)
        self._length = 0
        output.label(f"## Sheet: {' '.join(name.split())}{_hidden(is_hidden)}")

    def get(self, row: int, column: int) -> str:
        return self._rows[row].get(column, "") if row in self._rows else ""

    def put(self, row: int, column: int, text: str) -> None:
        if not text or text.isspace():
            return
        if column > MOST_COLUMNS:
            raise Refused("too large")
        cells = self._rows[row]
        self._length += len(text) - len(cells[column]) if column in cells else len(text) + 3
        if self._length > self._output.room:
            raise Refused("too long")
        cells[column] = text

    def annotate(self, row: int, column: int, note: str) -> None:
        self.put(row, column, f"{self.get(row, column)} {note}".strip())

    def merge(self, row: int, column: int, last_row: int, last_column: int) -> None:
        if self.get(row, column) and (row, column) != (last_row, last_column):
            cells = f"{cell_name(row, column)}:{cell_name(last_row, last_column)}"
            self.annotate(row, column, f"[merged {cells}]")

    def hide_columns(self, first: int, last: int) -> None:
        columns = slice(first, last + 1)
        self._hidden_columns[columns] = b"\1" * len(self._hidden_columns[columns])

    def write(self) -> None:
        if not self._rows:
            self._output.label("[No cells]")
            return
        columns = sorted({column for cells in self._rows.values() for column in cells})
        letters = (get_column_letter(c) + _hidden(self._hidden_columns[c] == 1) for c in columns)
        self._output.row(["Row", *letters])
        for row, cells in sorted(self._rows.items()):
            number = f"{row}{_hidden(row in self.hidden_rows)}"
            self._output.row([number, *(cells.get(column, "") for column in columns)])
        self._output.end_table()


def _hidden(is_hidden: bool) -> str:
    return " (hidden)" if is_hidden else ""

"""Excel workbooks since 2007, with their templates and those that hold macros.

The sheets are streamed. openpyxl's own reader keeps every formatted row, and in its streaming
mode tells neither comments, nor merged cells, nor whether an empty cell is a formula.
"""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice

from openpyxl.utils import column_index_from_string, coordinate_to_tuple, range_boundaries
from openpyxl.utils.escape import unescape

from . import drawing
from .output import Look, Output, Refused, aside, comment, joined, link
from .package import (
    Element,
    Package,
    Part,
    attribute,
    child,
    children,
    descendants,
    is_true,
    name_of,
    text_of,
)
from .sheet import MOST_CELLS, Sheet, unsaved
from .values import built_in_format, moment, show_number

MOST_STRINGS = 1_000_000


def read(data: bytes, output: Output) -> None:
    _Workbook(Package(data).main_part(), output).write()


class _Workbook:
    def __init__(self, part: Part, output: Output) -> None:
        self._part, self._output = part, output
        book = part.tree()
        if name_of(book) != "workbook":
            raise Refused("damage")
        self._sheets = list(children(child(book, "sheets"), "sheet"))
        self._is_1904 = is_true(attribute(child(book, "workbookPr"), "date1904"))
        self._is_uncalculated = is_true(attribute(child(book, "calcPr"), "fullCalcOnLoad"))
        self._formats = [code for styles in part.related("styles") for code in _formats(styles)]
        self._strings: list[str] = []
        self._unread_strings = (
            _rich_text(item)
            for table in part.related("sharedStrings")
            for item in table.stream("si")
        )
        self._people = {
            person.get("id"): person.get("displayName", "")
            for people in part.related("person")
            for person in people.stream("person")
        }

    def write(self) -> None:
        for entry in self._sheets:
            is_hidden = entry.get("state", "visible") != "visible"
            if not (relationship := attribute(entry, "id")):
                continue  # An old module of macros.
            if not (part := self._part.follow(relationship)):
                raise Refused("damage")
            sheet = Sheet(self._output, unescape(entry.get("name", "")), is_hidden)
            self._fill(sheet, part)
            for place, note in self._comments(part):
                sheet.annotate(*coordinate_to_tuple(place), note)
            sheet.write()
            for shapes in part.related("drawing"):
                self._write_drawing(shapes)

    def _fill(self, sheet: Sheet, part: Part) -> None:
        row = cells = 0
        for element in part.stream("col", "row", "mergeCell", "hyperlink"):
            kind = name_of(element)
            if kind == "row":
                row = int(element.get("r") or row + 1)
                if (cells := cells + (len(element) or 1)) > MOST_CELLS:
                    raise Refused("too large")
                if self._fill_row(sheet, row, element) and is_true(element.get("hidden")):
                    sheet.hidden_rows.add(row)
            elif kind == "col" and is_true(element.get("hidden")):
                sheet.hide_columns(int(element.attrib["min"]), int(element.attrib["max"]))
            elif kind in ("mergeCell", "hyperlink"):
                left, top, right, bottom = range_boundaries(element.attrib["ref"])
                if not (left and top and right and bottom):
                    continue
                if kind == "mergeCell":
                    sheet.merge(top, left, bottom, right)
                else:
                    sheet.put(top, left, link(sheet.get(top, left), part.address(element)))

    def _fill_row(self, sheet: Sheet, row: int, cells: Element) -> bool:
        """Returns whether the row has a value."""
        column, has_value = 0, False
        for cell in cells:
            place = cell.get("r")
            column = column_index_from_string(place.rstrip("0123456789")) if place else column + 1
            if len(cell) and (text := self._value(cell)):
                sheet.put(row, column, text)
                has_value = True
        return has_value

    def _value(self, cell: Element) -> str:
        parts = {name_of(part): part for part in cell}
        kind, saved = cell.get("t", "n"), text_of(parts.get("v"))
        if "is" in parts:
            return _rich_text(parts["is"])
        if "f" in parts and not saved and (kind != "str" or "v" not in parts):
            return unsaved(text_of(parts["f"]))
        if "f" in parts and saved == "0" and self._is_uncalculated:
            # Libraries that cannot calculate save a zero, and ask Excel to calculate it all.
            return f"0 [Formula that may never have been calculated: ={text_of(parts['f'])}]"
        if not saved:
            return ""
        if kind == "s":
            return self._string(int(saved))
        if kind == "b":
            return "TRUE" if is_true(saved) else "FALSE"
        if kind == "e" and cell.get("vm") and saved == "#VALUE!":
            return "[Picture or linked data left out]"
        if kind == "d":
            return _iso_value(saved)
        if kind != "n":
            return unescape(saved)
        style = int(cell.get("s") or 0)
        code = self._formats[style] if style < len(self._formats) else "General"
        return show_number(saved.strip(), code, self._is_1904)

    def _string(self, index: int) -> str:
        """The table is read only as far as it is needed, so a long workbook is refused early."""
        if index >= MOST_STRINGS:
            raise Refused("too large")
        if (missing := index + 1 - len(self._strings)) > 0:
            self._strings += islice(self._unread_strings, missing)
        return self._strings[index]

    def _comments(self, sheet: Part) -> Iterator[tuple[str, str]]:
        """Each with its cell. A thread is also saved as a plain comment, for old programs."""
        threads = set()
        for part in sheet.related("threadedComment"):
            for entry in part.stream("threadedComment"):
                threads.add(place := entry.attrib["ref"])
                author = self._people.get(entry.get("personId"), "")
                yield place, comment(author, text_of(child(entry, "text")))
        for part in sheet.related("comments"):
            authors = {}
            for entry in part.stream("authors", "comment"):
                if name_of(entry) == "authors":
                    authors = {str(number): text_of(name) for number, name in enumerate(entry)}
                elif (place := entry.attrib["ref"].partition(":")[0]) not in threads:
                    author = authors.get(entry.get("authorId", ""), "")
                    yield place, comment(author, _rich_text(child(entry, "text")))

    def _write_drawing(self, part: Part) -> None:
        for anchor in part.stream("twoCellAnchor", "oneCellAnchor", "absoluteAnchor"):
            drawing.write_graphic(anchor, part, self._output)
            for body in descendants(anchor, "txBody"):
                self._output.paragraph(aside("Text box", drawing.body_text(body, part)))


def _formats(styles: Part) -> list[str]:
    """The number format of each cell style."""
    own: dict[int, str] = {}
    numbers = []
    for element in styles.stream("numFmts", "cellXfs", "xf", "cellStyle", "dxf"):
        if name_of(element) == "numFmts":
            own = {int(f.attrib["numFmtId"]): f.get("formatCode", "") for f in element}
        elif name_of(element) == "cellXfs":
            numbers = [int(style.get("numFmtId", 0)) for style in element]
    return [own.get(number) or built_in_format(number) for number in numbers]


def _rich_text(item: Element | None) -> str:
    """Leaves out the readings that Japanese text is saved with."""
    runs = []
    for run in children(item, "t", "r"):
        if name_of(run) == "t":
            return unescape(run.text or "")
        position = attribute(child(run, "rPr", "vertAlign"), "val")
        strike = child(run, "rPr", "strike")
        is_struck = strike is not None and is_true(strike.get("val", "1"))
        look = Look(is_struck, False, position == "superscript", position == "subscript")
        runs.append((text_of(child(run, "t")), look))
    return unescape(joined(runs))


def _iso_value(saved: str) -> str:
    """Strict workbooks save dates and times as text."""
    try:
        return moment(datetime.fromisoformat(saved))
    except ValueError:
        return saved

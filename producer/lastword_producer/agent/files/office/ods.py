"""OpenDocument spreadsheets, and their templates.

A cell is saved with its value, that value's type, and the text that it shows in its author's
language. The value is used, and the text only where it says more.
"""

import re
from datetime import datetime
from itertools import groupby

from .odf import SHAPES, Text, open_package, repeats
from .odf_styles import DEFINITIONS
from .output import TRACKED_CHANGES, Output, Refused
from .package import Element, Part, attribute, child, children, is_true, name_of
from .sheet import MOST_CELLS, Sheet, unsaved
from .values import DAY_SECONDS, LONGEST_DURATION_DAYS, duration, exact, moment, plain

_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_LIBREOFFICE_TYPE = (
    "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}value-type"
)
_IN_A_SHEET = ("table-column", "table-row", "shapes")
_BESIDE_THE_SHEETS = ("tracked-changes", "dde-links")
_DURATION = re.compile(r"(-?)P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?")
_ONLY_A_NUMBER = re.compile(r"[-−+(\s]*([\d.,'’/\s]*(E[+-]?\d+)?|#+)[-)\s]*")
_NUMBERS = re.compile(r"-?\d[\d.,]*")
_PADDED = re.compile(r"-?0\d+")


def read(data: bytes, output: Output) -> None:
    package = open_package(data)
    text = Text(package, output)
    elements = Part(package, "content.xml").stream(*DEFINITIONS, *_IN_A_SHEET, *_BESIDE_THE_SHEETS)
    for table, parts in groupby(elements, lambda part: next(part.iterancestors("{*}table"), None)):
        if table is not None:
            is_hidden = text.styles.resolve("table", table).get("display") == "false"
            reader = _SheetReader(Sheet(output, attribute(table, "name"), is_hidden), text)
            for part in parts:
                reader.add(part)
            reader.write(output)
            continue
        for part in parts:
            if name_of(part) in DEFINITIONS:
                text.styles.define(part)
            elif name_of(part) == "tracked-changes" and len(part):
                output.note(TRACKED_CHANGES)


class _SheetReader:
    def __init__(self, sheet: Sheet, text: Text) -> None:
        self._sheet, self._text = sheet, text
        self._row = self._column = 1
        self._cells = 0
        self._shapes: list[str] = []

    def add(self, element: Element) -> None:
        kind, is_hidden = (
            name_of(element),
            element.get(f"{_TABLE}visibility", "visible") != "visible",
        )
        if kind == "table-row":
            self._add_row(element, is_hidden)
        elif kind == "table-column":
            first, self._column = self._column, self._column + repeats(element, "columns-repeated")
            if is_hidden:
                self._sheet.hide_columns(first, self._column - 1)
        else:
            self._shapes.append(self._text.text_in(element))

    def write(self, output: Output) -> None:
        self._sheet.write()
        for shape in self._shapes:
            output.paragraph(shape)
        self._text.write_charts()

    def _add_row(self, element: Element, is_hidden: bool) -> None:
        """A repeated row or cell costs nothing if it is empty, and is written out if it is not."""
        self._cells += len(element) or 1
        if self._cells > MOST_CELLS:
            raise Refused("too large")
        rows = range(self._row, self._row + int(element.get(f"{_TABLE}number-rows-repeated", 1)))
        self._row, column = rows.stop, 1
        for cell in element:
            columns = range(column, column + int(cell.get(f"{_TABLE}number-columns-repeated", 1)))
            column = columns.stop
            if not (columns and (text := self._cell(cell)).strip()):
                continue
            height, width = repeats(cell, "rows-spanned"), repeats(cell, "columns-spanned")
            for row in rows:
                if is_hidden:
                    self._sheet.hidden_rows.add(row)
                for at in columns:
                    self._sheet.put(row, at, text)
                    self._sheet.merge(row, at, row + height - 1, at + width - 1)

    def _cell(self, cell: Element) -> str:
        if not len(cell):
            return _value(cell, "")
        text = _value(cell, "\n".join(map(self._text.paragraph, children(cell, "p", "h"))))
        if len(cell) > 1 or name_of(cell[0]) != "p":
            self._shapes.append(self._text.text_in(children(cell, "a", *SHAPES)))
            if (annotation := child(cell, "annotation")) is not None:
                return f"{text} {self._text.comment(annotation)}"
        return text


def _value(cell: Element, shown: str) -> str:
    kind = cell.get(f"{_OFFICE}value-type")
    if kind is None and not shown:
        formula = cell.get(f"{_TABLE}formula", "")
        # LibreOffice saves a result that is empty as a paragraph with no type.
        return unsaved(formula.partition("=")[2]) if formula and not len(cell) else ""
    if cell.get(_LIBREOFFICE_TYPE) == "error":
        return shown
    if kind in ("float", "percentage", "currency") and (saved := cell.get(f"{_OFFICE}value")):
        if kind == "percentage":
            return f"{plain(exact(saved).scaleb(2))}%"
        if currency := cell.get(f"{_OFFICE}currency"):
            return f"{plain(exact(saved))} {currency}"
        return _number(plain(exact(saved)), shown.strip())
    if kind == "boolean":
        return "TRUE" if is_true(cell.get(f"{_OFFICE}boolean-value", "").lower()) else "FALSE"
    if kind == "date":
        return _date(cell.get(f"{_OFFICE}date-value", shown))
    if kind == "time" and (found := _DURATION.fullmatch(cell.get(f"{_OFFICE}time-value", ""))):
        days, hours, minutes, seconds = (float(part or 0) for part in found.groups()[1:])
        total = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
        text = duration(-total if found[1] else total)
        # A date and time whose format shows only the time is saved as the hours since 1899.
        return text if total < LONGEST_DURATION_DAYS * DAY_SECONDS else f"{text} (shown as {shown})"
    return shown or cell.get(f"{_OFFICE}string-value", "")


def _number(value: str, shown: str) -> str:
    """The value, with the zeros, the unit or the words that its format adds."""
    if _ONLY_A_NUMBER.fullmatch(shown) and not _PADDED.fullmatch(shown):
        return value
    if _NUMBERS.findall(shown) == [value]:
        return shown
    digits = re.sub(r"\D", "", shown)
    if digits and digits.lstrip("0") == value.lstrip("0") and not re.search(r"\d[.,]\d", shown):
        return shown
    return f"{value} (shown as {shown})"


def _date(saved: str) -> str:
    try:
        return moment(datetime.fromisoformat(saved))
    except ValueError:  # Its year is outside 1 to 9999.
        return saved

"""Excel workbooks up to 2003."""

import io
import re

import xlrd

from .output import Output, Refused, comment, link
from .package import is_encrypted
from .sheet import Sheet
from .values import built_in_format, show_number

DRAWINGS = "[This workbook has pictures, charts or text boxes, which are left out.]"
_DRAWING = re.compile(rb"\x5d\x00..\x15\x00\x12\x00[\x05\x06\x08]\x00", re.S)
"""The start of the Obj record of a chart, a text box or a picture. xlrd skips these."""


def read(data: bytes, output: Output) -> None:
    book = _open(data)
    formats = [_format(book, style.format_key) for style in book.xf_list]
    if _DRAWING.search(data):
        output.note(DRAWINGS)
    for number in range(book.nsheets):
        source = book.sheet_by_index(number)
        sheet = Sheet(output, source.name, bool(source.visibility))
        for row in range(source.nrows):
            for column, kind in enumerate(source.row_types(row)):
                if kind not in (xlrd.XL_CELL_EMPTY, xlrd.XL_CELL_BLANK):
                    cell = source.cell(row, column)
                    sheet.put(row + 1, column + 1, _value(cell, formats, bool(book.datemode)))
        _annotate(sheet, source)
        sheet.write()
        book.unload_sheet(number)


def _open(data: bytes) -> xlrd.Book:
    if is_encrypted(data):
        raise Refused("password")
    try:
        return xlrd.open_workbook(
            file_contents=data,
            logfile=io.StringIO(),  # Its warnings would go to the standard output.
            formatting_info=True,
            on_demand=True,
            ragged_rows=True,
            ignore_workbook_corruption=True,  # Some libraries write sectors that overlap.
        )
    except xlrd.biffh.XLRDError as error:
        raise Refused("password" if "encrypted" in str(error) else "damage") from error


def _format(book: xlrd.Book, number: int) -> str:
    known = book.format_map.get(number)
    return (known and known.format_str) or built_in_format(number)


def _value(cell: xlrd.sheet.Cell, formats: list[str], is_1904: bool) -> str:
    if cell.ctype == xlrd.XL_CELL_TEXT:
        return str(cell.value)
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return "TRUE" if cell.value else "FALSE"
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return xlrd.error_text_from_code.get(int(cell.value), "#ERROR")
    style = cell.xf_index or 0
    return show_number(cell.value, formats[style] if style < len(formats) else "General", is_1904)


def _annotate(sheet: Sheet, source: xlrd.sheet.Sheet) -> None:
    sheet.hidden_rows.update(at + 1 for at, row in source.rowinfo_map.items() if row.hidden)
    for column, settings in source.colinfo_map.items():
        if settings.hidden:
            sheet.hide_columns(column + 1, column + 1)
    for (row, column), target in source.hyperlink_map.items():
        if target.type == "url":
            text = link(sheet.get(row + 1, column + 1), str(target.url_or_path))
            sheet.put(row + 1, column + 1, text)
    for top, bottom, left, right in source.merged_cells:
        sheet.merge(top + 1, left + 1, bottom, right)
    for (row, column), note in source.cell_note_map.items():
        sheet.annotate(row + 1, column + 1, comment(note.author, note.text))

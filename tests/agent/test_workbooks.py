"""Workbooks keep the meaning of every value, in whichever form they were saved."""

from datetime import datetime

import openpyxl
import pytest
import xlwt

from lastword_producer.agent.files.office.cells import built_in_format, show_number
from lastword_producer.agent.files.office.excel import DRAWINGS
from tests.support.office_files import (
    as_strict,
    edited,
    ods,
    ods_cell,
    parts_of,
    read,
    refusal,
    saved,
    xls,
    xlsx,
)

ACCOUNTING = '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'
NUMBERS = [
    (123, "00000", "00123"),
    (123, "[<=99999]00000;00000-0000", "00123"),
    (123, "@", "123"),
    (42, '"INV-"0000', "INV-0042"),
    (12345678, "000-00-0000", "012-34-5678"),
    (5551234, "[<=9999999]###-####;(###) ###-####", "555-1234"),
    (2125551234, "[<=9999999]###-####;(###) ###-####", "(212) 555-1234"),
    (123456789012345, "General", "123456789012345"),
    (123456789012345, "0.00E+00", "123456789012345"),
    (0.1 + 0.2, "General", "0.3"),
    (1234.56 - 1234.5, "General", "0.06"),
    (1.0000001, "General", "1.0000001"),
    (0.000000123, "General", "0.000000123"),
    (1.5e-20, "General", "1.5E-20"),
    (3.14159, "0.00", "3.14159"),
    (0.5, "#.##", "0.5"),
    (0.07, "0%", "7%"),
    (0.12345, "0.0%", "12.345%"),
    (15, '0"%"', "15%"),
    (1234.5, "#,##0.00\\ [$€-407]", "1234.50 €"),
    (1234.5, "0.00 USD", "1234.50 USD"),
    (-1234.5, ACCOUNTING, "-$1234.50"),
    (0, ACCOUNTING, "$0.00"),
    (-5, "0;[Red]0", "-5"),
    (-5, '0" Cr";0" Dr"', "-5 Dr"),
    (1234567, '0.0,,"M"', "1234567"),
    (1234567, '#,##0,.0"K"', "1234567"),
    (1.75, "# ?/4", "1.75"),
    (12.5, 'General" days"', "12.5 days"),
    (1, '"Yes";;"No"', "1 (shown as Yes)"),
    (7, ";;;", "7"),
    (45352, "dd/mm/yy", "2024-03-01"),
    (45352, "[$-F800]dddd\\,\\ mmmm\\ dd\\,\\ yyyy", "2024-03-01"),
    (45352.75, "mmm-yy", "2024-03-01 18:00:00"),
    (45352.75, "h:mm", "2024-03-01 18:00:00"),
    (45352.99999999999, "yyyy-mm-dd hh:mm", "2024-03-02 00:00:00"),
    (1, "yyyy-mm-dd", "1900-01-01"),
    (1e10, "yyyy-mm-dd", "10000000000 [formatted as a date, but not one]"),
    (14.5 / 24, "h:mm AM/PM", "14:30:00"),
    (61.25 / 86400, "mm:ss.00", "00:01:01.25"),
    (1.5, "[h]:mm", "36:00:00"),
    (1.5, "h:mm", "36:00:00"),
    (-0.0625, "[h]:mm", "-01:30:00"),
]


def rows(text):
    """The lines of the tables, without their rules."""
    return [line for line in text.splitlines() if line.startswith("|") and "---" not in line]


def column(text):
    return [row.split(" | ", 1)[1].removesuffix(" |") for row in rows(text)[1:]]


def test_a_number_in_xlsx_is_shown_as_its_format_means_it():
    def fill(book, sheet):
        for row, (number, code, _) in enumerate(NUMBERS):
            sheet.write(row, 0, number, book.add_format({"num_format": code}))

    assert column(read(xlsx(fill), "xlsx")) == [shown for _, _, shown in NUMBERS]


def test_a_number_in_xls_is_shown_as_its_format_means_it():
    def fill(_, sheet):
        for row, (number, code, _) in enumerate(NUMBERS):
            sheet.write(row, 0, number, xlwt.easyxf(num_format_str=code))

    assert column(read(xls(fill), "xls")) == [shown for _, _, shown in NUMBERS]


def test_an_id_keeps_all_the_digits_that_were_saved():
    assert show_number(12345678901234567891, "0") == "12345678901234567891"


def test_a_japanese_date_format_that_is_saved_only_by_its_number_gives_a_date():
    assert show_number(45352, built_in_format(31)) == "2024-03-01"


def test_a_date_is_the_same_in_the_epoch_of_1904():
    day = datetime(2024, 3, 1)

    def fill_xls(book, sheet):
        book.dates_1904 = True
        sheet.write(0, 0, day, xlwt.easyxf(num_format_str="d/m/yy"))

    new = xlsx(lambda _, sheet: sheet.write(0, 0, day), date_1904=True, default_date_format="d/m")
    assert column(read(new, "xlsx")) == column(read(xls(fill_xls), "xls")) == ["2024-03-01"]


def _orders(book, sheet):
    sheet.merge_range("A1:C1", "Orders", book.add_format())
    sheet.write_row("A3", ["00123", None, "NA", True])
    sheet.write_row("A4", ["a|b", "one\r\ntwo", "_x0041_"])
    sheet.write_formula("D4", "=NA()", None, "#N/A")
    sheet.set_row(4, options={"hidden": True})
    sheet.write_formula("A5", "=1+2", None, 3)
    sheet.write_url("B5", "https://example.org/a", string="shop")
    sheet.set_column("D:D", options={"hidden": True})
    sheet.write_comment("B3", "Ask again", {"author": "Sales"})
    secret = book.add_worksheet("Costs")
    secret.write("B2", 7)
    secret.hide()


ORDERS = """\
## Sheet: Data

| Row | A | B | C | D (hidden) |
| --- | --- | --- | --- | --- |
| 1 | Orders [merged A1:C1] |  |  |  |
| 3 | 00123 | [Comment by Sales: Ask again] | NA | TRUE |
| 4 | a\\|b | one<br>two | _x0041_ | #N/A |
| 5 (hidden) | 3 | shop [Link: https://example.org/a] |  |  |

## Sheet: Costs (hidden)

| Row | B |
| --- | --- |
| 2 | 7 |"""
_MAIN = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet.main"
_FORMATTED_ROWS = "".join(
    f'<row r="{row}" s="1" customFormat="1" hidden="1"><c r="A{row}" s="1"/></row>'
    for row in range(10, 5000)
)
FORMS = {
    "plain": lambda data: data,
    "strict": as_strict,
    "with macros": lambda data: edited(
        data, (_MAIN, "application/vnd.ms-excel.sheet.macroEnabled.main")
    ),
    "a template": lambda data: edited(data, (_MAIN, _MAIN.replace(".sheet.", ".template."))),
    "wrong dimensions": lambda data: edited(
        data, ('<dimension ref="A1:D5"', '<dimension ref="A1"')
    ),
    "formatted empty rows": lambda data: edited(
        data, ("</sheetData>", f"{_FORMATTED_ROWS}</sheetData>")
    ),
    "places left out": lambda data: edited(data, ('<row r="4"', "<row"), (' r="B4"', "")),
    "absolute paths": lambda data: edited(data, ('Target="worksheets', 'Target="/xl/Worksheets')),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_xlsx_reads_the_same_in_each_form_in_which_it_is_saved(form):
    assert read(FORMS[form](xlsx(_orders)), "xlsx") == ORDERS


def test_inline_strings_and_dates_saved_as_text_are_read():
    book = openpyxl.Workbook(iso_dates=True)
    book.active.append(["x", datetime(2024, 3, 1, 9, 30)])
    data = xlsx(lambda _, sheet: sheet.write(0, 0, "00123"), constant_memory=True)
    assert b"inlineStr" in parts_of(data)["xl/worksheets/sheet1.xml"]
    assert column(read(data, "xlsx")) == ["00123"]
    assert column(read(saved(book), "xlsx")) == ["x | 2024-03-01 09:30:00"]


def test_rich_text_keeps_a_power_and_drops_a_phonetic_reading():
    def fill(book, sheet):
        sheet.write_rich_string("A1", "10", book.add_format({"font_script": 1}), "3")

    data = edited(xlsx(fill), ("</si>", '<rPh sb="0" eb="1"><t>ジュウ</t></rPh></si>'))
    assert column(read(data, "xlsx")) == ["10^(3)"]


def test_a_formula_that_was_never_calculated_is_labelled():
    book = openpyxl.Workbook()
    book.active["A1"] = "=SUM(B1:B9)"
    assert column(read(saved(book), "xlsx")) == ["[Formula with no saved value: =SUM(B1:B9)]"]
    zero = xlsx(lambda _, sheet: sheet.write("A1", "=1+2"))
    assert column(read(zero, "xlsx")) == ["0 [Formula that may never have been calculated: =1+2]"]
    assert column(read(edited(zero, (' fullCalcOnLoad="1"', "")), "xlsx")) == ["0"]


def test_a_struck_cell_is_marked():
    new = xlsx(lambda book, sheet: sheet.write(0, 0, 9, book.add_format({"font_strikeout": True})))
    old = xls(lambda _, sheet: sheet.write(0, 0, 9, xlwt.easyxf("font: struck_out on")))
    assert column(read(new, "xlsx")) == column(read(old, "xls")) == ["~~9~~"]


def test_one_distant_cell_adds_one_row_and_one_column():
    near = xlsx(lambda _, sheet: sheet.write("A1", "near"))
    far = '<row r="1048576"><c r="XFD1048576" t="str"><v>far</v></c></row></sheetData>'
    assert rows(read(edited(near, ("</sheetData>", far)), "xlsx")) == [
        "| Row | A | XFD |",
        "| 1 | near |  |",
        "| 1048576 |  | far |",
    ]


def test_a_chart_sheet_and_a_text_box_are_said_to_be_left_out():
    def fill(book, sheet):
        sheet.write_row("A1", ["North", 5])
        sheet.insert_textbox("D1", "Draft figures")
        chart = book.add_chart({"type": "pie"})
        chart.add_series({"name": "Sales", "categories": "=Data!A1:A1", "values": "=Data!B1:B1"})
        chart.set_title({"name": "By region"})
        book.add_chartsheet("Pie").set_chart(chart)

    text = read(xlsx(fill), "xlsx")
    assert text.startswith(DRAWINGS)
    assert rows(text) == ["| Row | A | B |", "| 1 | North | 5 |"]


def test_an_xls_labels_what_is_hidden_or_merged():
    def fill(book, sheet):
        sheet.write_merge(0, 0, 0, 2, "Orders")
        sheet.write(2, 0, "00123")
        sheet.write(2, 2, True)
        sheet.row(2).set_cell_error(3, "#N/A!")
        sheet.row(2).hidden = sheet.col(3).hidden = True
        book.add_sheet("Costs").visibility = 1

    text = read(xls(fill), "xls")
    assert rows(text) == [
        "| Row | A | C | D (hidden) |",
        "| 1 | Orders [merged A1:C1] |  |  |",
        "| 3 (hidden) | 00123 | TRUE | #N/A |",
    ]
    assert text.endswith("## Sheet: Costs (hidden)\n\n[No cells]")


def test_an_xls_with_a_password_is_refused_for_that():
    data = xls(lambda _, sheet: sheet.write(0, 0, 1))
    interface_header, file_pass = b"\xe1\x00\x02\x00\xb0\x04", b"\x2f\x00\x02\x00\x00\x00"
    assert refusal(data.replace(interface_header, file_pass), "xls") == "password"


@pytest.mark.parametrize(
    ("kind", "attributes", "shown", "expected"),
    [
        ("string", "", "00123", "00123"),
        ("float", 'office:value="123"', "00123", "00123"),
        ("float", 'office:value="42"', "INV-0042", "INV-0042"),
        ("float", 'office:value="1234"', "1.234", "1234"),
        ("float", 'office:value="1234"', "1.234 kg", "1234 (shown as 1.234 kg)"),
        ("float", 'office:value="12.5"', "12.5 days", "12.5 days"),
        ("time", 'office:time-value="PT1088466H"', "18:00", "1088466:00:00 (shown as 18:00)"),
        ("float", 'office:value="-3.14159"', "(3,14)", "-3.14159"),
        ("float", 'office:value="0.30000000000000004"', "0,3", "0.3"),
        ("float", 'office:value="123456789012345"', "1,23E+14", "123456789012345"),
        ("percentage", 'office:value="0.12345"', "12 %", "12.345%"),
        ("currency", 'office:value="1234.5" office:currency="EUR"', "1.234,50 €", "1234.5 EUR"),
        ("date", 'office:date-value="2024-03-01"', "01.03.24", "2024-03-01"),
        ("date", 'office:date-value="2024-03-01T09:30:00"', "01.03.24", "2024-03-01 09:30:00"),
        ("time", 'office:time-value="PT36H00M00S"', "12:00", "36:00:00"),
        ("boolean", 'office:boolean-value="true"', "WAHR", "TRUE"),
        ("float", 'office:value="0" calcext:value-type="error"', "#N/A", "#N/A"),
    ],
)
def test_an_ods_value_does_not_depend_on_its_authors_language(kind, attributes, shown, expected):
    assert column(read(ods(ods_cell(shown, kind, attributes)), "ods")) == [expected]


def _repeated_row(times, cells, attributes=""):
    opening = f'<table:table-row table:number-rows-repeated="{times}" {attributes}>'
    return f"{opening}{cells}</table:table-row>"


def test_an_ods_keeps_places_through_repeats_and_labels_what_is_hidden():
    gap = '<table:table-cell table:number-columns-repeated="{}"/>'
    note = (
        "<office:annotation><dc:creator>Sales</dc:creator><text:p>Why?</text:p></office:annotation>"
    )
    data = ods(
        ods_cell("Orders", attributes='table:number-columns-spanned="2"')
        + "<table:covered-table-cell/>"
        + ods_cell("c", inside=note),
        _repeated_row(1_000_000, gap.format(16_384)),
        _repeated_row(
            2,
            gap.format(1) + ods_cell("x", attributes='table:number-columns-repeated="2"'),
            'table:visibility="filter"',
        ),
        '<table:table-cell table:formula="of:=SUM([.B1:.B2])"/>',
        columns='<table:table-column table:number-columns-repeated="2"/>'
        '<table:table-column table:visibility="collapse"/>',
        styles='<style:style style:name="ta1" style:family="table">'
        '<style:table-properties table:display="false"/></style:style>',
    )
    text = read(data, "ods")
    assert text.startswith("## Sheet: Data (hidden)\n")
    assert rows(text) == [
        "| Row | A | B | C (hidden) |",
        "| 1 | Orders [merged A1:B1] |  | c [Comment by Sales: Why?] |",
        "| 1000002 (hidden) |  | x | x |",
        "| 1000003 (hidden) |  | x | x |",
        "| 1000004 | [Formula with no saved value: =SUM([.B1:.B2])] |  |  |",
    ]


def test_a_value_repeated_over_a_whole_ods_sheet_is_too_long():
    cells = ods_cell("x", attributes='table:number-columns-repeated="16384"')
    assert refusal(ods(_repeated_row(1_048_576, cells)), "ods", 10_000) == "too long"

"""Reading an office document of a usual size, and one ten times as large, in each format."""

import json
import subprocess
import sys
from datetime import date, timedelta
from email.message import EmailMessage
from statistics import median

import xlwt
from pptx import Presentation

from benchmarks.growth import NOISE
from tests.support import office_files as files

_WORDS = "Ten crates go north. "
_FONT = (
    '<w:rFonts w:ascii="Arial" w:hAnsi="Arial" w:cs="Arial"/><w:sz w:val="22"/><w:lang w:val="en"/>'
)
_FORMATS = ("General", "00000", "yyyy-mm-dd", '"$"#,##0.00', "0%")
_TRIES = 7
# Each reading has a process of its own, whose VmHWM is its peak. `ru_maxrss` would be inherited.
_PROGRAM = """
import importlib, json, pathlib, re, sys, time
from lastword_producer.agent.files import office
kind, data = sys.argv[1], sys.stdin.buffer.read()
importlib.import_module(f"{office.__name__}.{office._MODULES.get(kind, kind)}")
start = time.process_time()
text = office.read_document(data, kind, 500_000)
peak = re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
print(json.dumps([time.process_time() - start, start, int(peak) / 1024, len(text)]))
"""


def _docx(paragraphs):
    """Word cuts a paragraph into many runs, each with its formatting."""
    return files.docx(files.paragraph(files.run(_WORDS, _FONT) * 10) * paragraphs)


def _odt(paragraphs):
    span = f'<text:span text:style-name="T1">{_WORDS}</text:span>'
    return files.odt(f"<text:p>{span * 10}</text:p>" * paragraphs)


def _rtf(paragraphs):
    run = rf"{{\rtlch\fcs1\af1\ltrch\fcs0\f1\fs22\lang2057\insrsid1234567 {_WORDS}}}"
    return (r"{\rtf1\ansi " + (rf"\pard\plain {run * 10}\par " * paragraphs) + "}").encode()


def _eml(paragraphs):
    mail = EmailMessage()
    mail["Subject"] = "Orders"
    span = f'<span style="font-family: Arial">{_WORDS}</span>'
    mail.set_content(f"<p>{span * 10}</p>\n" * paragraphs, subtype="html")
    return bytes(mail)


def _write_rows(sheet, styles, rows):
    for row in range(rows):
        values = f"Item {row}", row, 45_000 + row, row * 1.25, row % 100 / 100
        for column, value in enumerate(values):
            sheet.write(row, column, value, styles[column])


def _xlsx(rows):
    def fill(book, sheet):
        _write_rows(sheet, [book.add_format({"num_format": code}) for code in _FORMATS], rows)

    return files.xlsx(fill)


def _xls(rows):
    styles = [xlwt.easyxf(num_format_str=code) for code in _FORMATS]
    return files.xls(lambda _, sheet: _write_rows(sheet, styles, rows))


def _ods(rows):
    def cells(row):
        day, price, share = date(2023, 3, 15) + timedelta(row), row * 1.25, row % 100
        return (
            files.ods_cell(f"Item {row}")
            + files.ods_cell(f"{row:05}", "float", f'office:value="{row}"')
            + files.ods_cell(day, "date", f'office:date-value="{day}"')
            + files.ods_cell(price, "currency", f'office:value="{price}" office:currency="USD"')
            + files.ods_cell(f"{share}%", "percentage", f'office:value="{share / 100}"')
        )

    return files.ods(*map(cells, range(rows)))


def _pptx(slides):
    deck = Presentation()
    for number in range(slides):
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text = f"Week {number}"
        slide.placeholders[1].text = "\n".join([_WORDS * 3] * 6)
        slide.notes_slide.notes_text_frame.text = _WORDS * 10
    return files.saved(deck)


_USUAL = {
    "docx": (_docx, 200, "paragraphs"),
    "odt": (_odt, 200, "paragraphs"),
    "rtf": (_rtf, 200, "paragraphs"),
    "eml": (_eml, 200, "paragraphs"),
    "xlsx": (_xlsx, 800, "rows"),
    "xls": (_xls, 800, "rows"),
    "ods": (_ods, 800, "rows"),
    "pptx": (_pptx, 30, "slides"),
}


def _measure(kind, samples):
    """For each, the median CPU seconds for reading and for starting, peak MB and characters.

    The samples take turns, so that each meets the same machine.
    """
    command = [sys.executable, "-c", _PROGRAM, kind]
    rounds = [
        [json.loads(subprocess.check_output(command, input=data)) for data in samples]
        for _ in range(_TRIES)
    ]
    return [map(median, zip(*tries, strict=True)) for tries in zip(*rounds, strict=True)]


async def documents():
    """An office document of a usual size, then one of ten times that, in each format."""
    in_step = True
    for kind, (write, usual, unit) in _USUAL.items():
        sizes, costs = (usual, 10 * usual), []
        results = _measure(kind, [write(size) for size in sizes])
        for size, (seconds, start, peak, length) in zip(sizes, results, strict=True):
            costs.append(seconds / size)
            print(
                f"  {kind}, {size:,} {unit}, {length:,} characters: {seconds:.3f} s of CPU "
                f"after {start:.2f} s to start, and {peak:.0f} MB"
            )
        in_step &= costs[1] <= costs[0] * NOISE
    return in_step

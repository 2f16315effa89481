"""Prints a report as JSON or as text. Stored text stays text in both, and secrets stay out."""

import json
import sys
from collections.abc import Iterable

from lastword_producer.operations.reports import Report, Table, View, scrubbed
from lastword_shared.settings.masking import Scrubber
from .stdio import write_line


class Printer:
    def __init__(self, as_json: bool, secrets: Iterable[str] = ()) -> None:
        self._as_json = as_json
        self._scrub = Scrubber(secrets)

    def show(self, report: Report, view: View) -> None:
        report = scrubbed(report, self._scrub)
        if self._as_json:
            text = json.dumps(report)
        else:
            tables = [*view(report), _next_page(report)]
            text = "\n\n".join(_aligned(table) for table in tables if table)
        encoding = sys.stdout.encoding
        write_line(sys.stdout, text.encode(encoding, "backslashreplace").decode(encoding))

    def start_over(self) -> None:
        """Makes room for the next report of a series."""
        if not self._as_json:
            print("\x1b[H\x1b[2J" if sys.stdout.isatty() else "\n", end="")


def _next_page(report: Report) -> Table:
    cursor = report.get("next")
    return [[f"There are more. For the next page, add --after {cursor}"]] if cursor else []


def _aligned(table: Table) -> str:
    rows = [[_printable(str(cell)) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


# Persian, French and many emoji need these joiners and no-break spaces.
_OF_WORDS = "\u200c\u200d\u00a0\u202f"


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() or c in _OF_WORDS else ascii(c)[1:-1] for c in text)

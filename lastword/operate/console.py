"""Prints a report as JSON or as text. Stored text stays text in both, and secrets stay out."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from lastword.stdio import write_line
from lastword_shared.settings.masking import Scrubber

Report = dict[str, Any]
Table = Sequence[Sequence[object]]
View = Callable[[Report], Iterable[Table]]

# Only these can quote a user, a model or a server. Elsewhere a secret such as "dead" is chance.
_QUOTING = {"summary", "question", "answer", "error", "reason", "detail", "preview", "text"}


class Console:
    def __init__(self, as_json: bool, secrets: Iterable[str] = ()) -> None:
        self._as_json = as_json
        self._scrub = Scrubber(secrets)

    def show(self, report: Report, view: View) -> None:
        report = self._scrubbed(report)
        if self._as_json:
            text = json.dumps(report)
        else:
            text = "\n\n".join(_aligned(table) for table in view(report) if table)
        encoding = sys.stdout.encoding
        write_line(sys.stdout, text.encode(encoding, "backslashreplace").decode(encoding))

    def start_over(self) -> None:
        """Makes room for the next report of a series."""
        if not self._as_json:
            print("\x1b[H\x1b[2J" if sys.stdout.isatty() else "\n", end="")

    def _scrubbed(self, value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {key: self._scrubbed(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self._scrubbed(item) for item in value]
        return self._scrub(value) if isinstance(value, str) and name in _QUOTING else value


def summary(report: Report) -> list[Table]:
    """The view of a report that is one sentence."""
    return [[[report["summary"]]]]


def moment(seconds: float, precision: str = "seconds") -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec=precision).replace("+00:00", "Z")


def duration(seconds: float) -> str:
    for size, unit in ((86_400, "d"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def shortened(text: str, most: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[: most - 1]}…"


def _aligned(table: Table) -> str:
    rows = [[_printable(str(cell)) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)

"""What reports are made of: plain values, with times in UTC and with no secret, and their views."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from lastword_shared.settings.masking import Scrubber

Report = dict[str, Any]
Table = Sequence[Sequence[object]]
View = Callable[[Report], Iterable[Table]]
"""How a report looks in a terminal."""

# Only these can quote a user, a model or a server. Elsewhere a secret such as "dead" is chance.
_QUOTING = {"summary", "question", "answer", "error", "reason", "detail", "preview", "text"}


def scrubbed(value: Any, scrub: Scrubber, name: str = "") -> Any:
    if isinstance(value, dict):
        return {key: scrubbed(item, scrub, key) for key, item in value.items()}
    if isinstance(value, list):
        return [scrubbed(item, scrub) for item in value]
    return scrub(value) if isinstance(value, str) and name in _QUOTING else value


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


def summary(report: Report) -> list[Table]:
    """The view of a report that is one sentence."""
    return [[[report["summary"]]]]


def table(heads: Sequence[str], rows: Table, if_empty: str, *below: str) -> list[Table]:
    """The view of a list, with any sentences that are to stand below it."""
    return [[heads, *rows], [[line] for line in below]] if rows else [[[if_empty]]]


def short_name(name: str) -> str:
    return shortened(name, 40) or "-"

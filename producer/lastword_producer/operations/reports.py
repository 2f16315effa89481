"""An operation's report: how it is masked, and the parts of its sentences and of its view."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from lastword_shared.runtime import added_secrets
from lastword_shared.settings.masking import Scrubber

Report = dict[str, Any]
Table = Sequence[Sequence[object]]
View = Callable[[Report], Iterable[Table]]
"""How a report looks in a terminal."""

# Only these can quote a user, a model or a server. Elsewhere a secret such as "dead" is chance.
_QUOTING = {"summary", "question", "answer", "error", "reason", "detail", "preview", "text"}


def scrubbed(value: Any, scrub: Scrubber, name: str = "", account: str = "") -> Any:
    """A report without the settings' secrets, and each row without those of its own account."""
    if isinstance(value, dict):
        account = str(value.get("chat") or value.get("account") or account).partition(":")[0]
        is_text = name == "params"  # A notice's text is made of these.
        return {k: scrubbed(v, scrub, "text" if is_text else k, account) for k, v in value.items()}
    if isinstance(value, list):
        return [scrubbed(item, scrub, name, account) for item in value]
    if isinstance(value, str) and name in _QUOTING:
        return added_secrets.mask(scrub(value), account)
    return value


def moment(seconds: float, precision: str = "seconds") -> str:
    """Unix seconds as an ISO time in UTC."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec=precision).replace("+00:00", "Z")


def duration(seconds: float) -> str:
    for size, unit in ((86_400, "d"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def shortened(text: str, most: int) -> str:
    """The text on one line, cut to so many characters."""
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

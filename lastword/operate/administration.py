"""How accounts, access and usage look in a terminal."""

import sys
from pathlib import Path

import orjson
import yaml

from lastword.operate.printer import Table
from lastword_producer.operations.table import Report, counted, shortened
from lastword_shared.decoding import decode
from lastword_shared.errors import InvalidInput, LimitExceeded

NAME_CHARACTERS = 40
_COUNTS = ("turns", "tokens", "input_tokens", "cached_tokens", "output_tokens", "estimated_tokens")
_LABELS = {
    "person": ("account", "person", "name"),
    "chat": ("account", "chat"),
    "account": ("account",),
    "day": ("day",),
}


def read_settings(file: Path | None) -> object:
    """They come from a file or a pipe, since other users can see a command's arguments."""
    from lastword_shared.runtime.registry import SETTINGS_BYTES

    try:
        with file.open("rb") if file else sys.stdin.buffer as source:
            data = source.read(SETTINGS_BYTES + 1)
    except OSError as error:  # The name is left out, since it may be a token given by mistake.
        raise InvalidInput(f"the file of settings cannot be read: {error.strerror}") from None
    if len(data) > SETTINGS_BYTES:
        raise LimitExceeded(f"an account's settings may have {SETTINGS_BYTES:,} bytes")
    text = decode(data, "the settings")
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return _as_yaml(text)


def _as_yaml(text: str) -> object:
    try:
        # Each value stays text, so that +15550100 and 0123 do not become other numbers.
        return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:  # Its text would quote the line.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise InvalidInput(f"the settings are neither JSON nor YAML{where}") from None


def accounts(report: Report) -> list[Table]:
    rows = [
        (
            each["name"],
            each["platform"],
            each["agent"] or "-",
            each["origin"] + ("" if each["is_readable"] else ", and cannot be read here"),
        )
        for each in report["accounts"]
    ]
    return _table(("ACCOUNT", "PLATFORM", "AGENT", "FROM"), rows, "There are no accounts.")


def rules(report: Report) -> list[Table]:
    rows = [
        *((user, "allow", "in allowed_users") for user in report["allowed_users"]),
        *((each["id"], each["rule"], each["at"]) for each in report["rules"]),
    ]
    return _table(("ID", "RULE", "SINCE"), rows, f"Nobody is allowed on {report['account']}.")


def refused(report: Report) -> list[Table]:
    rows = [
        (r["account"], r["id"], _short(r["name"]), r["chat"], _short(r["group"]), r["at"])
        for r in report["refused"]
    ]
    heads = ("ACCOUNT", "ID", "NAME", "CHAT", "GROUP", "LAST TRY")
    advice = [[["`lastword allow ACCOUNT` lets you pick one. Anyone can choose any name."]]]
    return [*_table(heads, rows, "Nobody has been refused lately."), *(advice if rows else [])]


def choices_among(report: Report) -> list[tuple[str, str]]:
    """Each refused person and each group that they wrote in, as an id and a description."""
    people = [(r["id"], _short(r["name"])) for r in report["refused"]]
    groups = {
        r["chat"].partition(":")[2]: f"everyone in the group {_short(r['group'])}"
        for r in report["refused"]
        if r["group"]
    }
    return [*people, *groups.items()]


def numbered(report: Report) -> list[Table]:
    return [[(number, *choice) for number, choice in enumerate(report["choices"], 1)]]


def usage(report: Report) -> list[Table]:
    labels, period = _LABELS[report["by"]], f"from {report['from']} to {report['to']}"
    if not report["rows"]:
        return [[[f"Nothing was used {period}."]]]

    def counts(row: Report) -> list[str]:
        return [f"{row[name]:,}" for name in _COUNTS]

    heads = [name.removesuffix("_tokens").upper() for name in (*labels, *_COUNTS)]
    rows = [
        [
            *(_short(row[name]) if name == "name" else row[name] or "-" for name in labels),
            *counts(row),
        ]
        for row in report["rows"]
    ]
    total = ["total", *[""] * (len(labels) - 1), *counts(report["total"])]
    more = f" The total includes {counted(report['more'], 'more row')}." if report["more"] else ""
    return [[heads, *rows, total], [[f"This is {period}, in {report['time_zone']}.{more}"]]]


def _short(name: str) -> str:
    return shortened(name, NAME_CHARACTERS) or "-"


def _table(heads: tuple[str, ...], rows: Table, if_empty: str) -> list[Table]:
    return [[heads, *rows]] if rows else [[[if_empty]]]

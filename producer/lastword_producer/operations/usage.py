"""Sums the tokens and turns up by person, chat, account or day."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict
from datetime import date, datetime, timedelta
from typing import Annotated, Literal, cast
from zoneinfo import ZoneInfo

from pydantic import Field
from typing_extensions import TypedDict

from lastword_shared.errors import InvalidInput
from lastword_shared.model.usage import Cost, last_days, today
from lastword_shared.store.fleet.announcements import Retention, UsageSettings
from lastword_shared.store.lists.paging import ListQuery, Position
from lastword_shared.store.people.usage import UsageRow
from .reports import Report, Table, counted, short_name
from .table import After, Context, OneAccount, WrongUsage, iso_text, operation

Grouping = Literal["person", "chat", "account", "day"]

USUAL_DAYS = 30

_COUNTS = ("turns", "tokens", "input_tokens", "cached_tokens", "output_tokens", "estimated_tokens")

_LABELS = {
    "person": ("account", "person", "name"),
    "chat": ("account", "chat"),
    "account": ("account",),
    "day": ("day",),
}


class Counts(TypedDict):
    turns: int
    tokens: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    estimated_tokens: int


class UsageLine(Counts, total=False):
    account: str
    person: str
    name: str
    chat: str
    day: str
    is_erased: bool
    """Only the sum of erased people and chats has it. Any other row with no person is programs'."""


UsageReport = TypedDict(
    "UsageReport",
    {
        "by": Grouping,
        "from": str,
        "to": str,
        "time_zone": str,
        "caps": dict[str, int | None],
        "total": Counts,
        "rows": list[UsageLine],
        "more": int,
        "next": str | None,
        "kept_from": str,
        "warning": str | None,
    },
)


def _view(report: Report) -> list[Table]:
    labels, period = _LABELS[report["by"]], f"from {report['from']} to {report['to']}"
    warning = [[report["warning"]]] if report["warning"] else []
    if not report["rows"]:
        return [
            [
                [f"No usage is stored {period}." if warning else f"Nothing was used {period}."],
                *warning,
            ]
        ]

    def label(row: Report, name: str) -> str:
        if row[name] or name == "name":
            return short_name(row[name]) if name == "name" else str(row[name])
        return "(erased)" if row.get("is_erased") else "(a program)"

    def counts(row: Report) -> list[str]:
        return [f"{row[name]:,}" for name in _COUNTS]

    heads = [name.removesuffix("_tokens").upper() for name in (*labels, *_COUNTS)]
    rows = [[*(label(row, name) for name in labels), *counts(row)] for row in report["rows"]]
    total = ["total", *[""] * (len(labels) - 1), *counts(report["total"])]
    more = f" The total includes {counted(report['more'], 'more row')}." if report["more"] else ""
    return [
        [heads, *rows, total],
        [[f"This is {period}, in {report['time_zone']}.{more}"], *warning],
    ]


@operation("read", route="GET /usage", command="usage", view=_view)
async def get_usage(
    context: Context,
    *,
    by: Annotated[Grouping, Field(description="What each row sums up.")] = "person",
    days: Annotated[int | None, Field(description="How many, up to today. Usually 30.")] = None,
    from_: Annotated[str | None, Field(title="DAY", description="From this day on.")] = None,
    to: Annotated[
        str | None, Field(title="DAY", description="Up to and including this day.")
    ] = None,
    account: OneAccount = None,
    limit: Annotated[int, Field(ge=1, le=10_000, description="How many rows to show.")] = 100,
    after: After = None,
) -> UsageReport:
    """Show tokens and turns by person, chat, account or day.

    A day ends at midnight in the setting time_zone.
    """
    store = context.store
    fleet = await Retention(store.shards, context.registry.settings).of_usage()
    first, last = _period(fleet, days, from_, to)
    kept = last_days(fleet.days, fleet.time_zone)
    costs: dict[str, Cost] = defaultdict(Cost)
    labels: dict[str, dict[str, object]] = {}
    async for row in store.usage.rows([day for day in kept if first <= day <= last]):
        if account in (None, row.account) and context.caller.may_see(row.account):
            label = _label(row, by)
            group = " ".join(map(str, label.values()))
            costs[group] += row.cost
            labels[group] = label | ({"name": row.person.name} if by == "person" else {})

    def position(group: str) -> Position:
        return Position(0 if by == "day" else -costs[group].tokens, group)

    page = ListQuery(limit, after).cut(f"usage by {by}", costs, position)
    await context.registry.refresh()
    named = context.registry.accounts.get(account or "")
    caps = named.terms.caps(fleet.caps) if named else fleet.caps
    warning = (
        f"Usage is kept for {counted(fleet.days, 'day')} (usage_days), "
        f"so the days before {kept[0]} are not counted."
    )
    return {
        "by": by,
        "from": str(first),
        "to": str(last),
        "time_zone": fleet.time_zone,
        "caps": {"person": caps.user_tokens_per_day, "account": caps.account_tokens_per_day},
        "total": _counts(sum(costs.values(), Cost())),
        "rows": [
            cast(UsageLine, {**labels[group], **_counts(costs[group])}) for group in page.rows
        ],
        "more": sum(position(g) > position(page.rows[-1]) for g in costs) if page.next else 0,
        "next": page.next,
        "kept_from": str(kept[0]),
        "warning": warning if first < kept[0] else None,
    }


def _period(
    fleet: UsageSettings, days: int | None, from_: str | None, to: str | None
) -> tuple[date, date]:
    """The first day and the last."""
    if days is not None and not 1 <= days <= fleet.days:
        raise InvalidInput(
            f"days must be from 1 to {fleet.days}, for which usage is kept (usage_days)"
        )
    if days and from_:
        raise WrongUsage("give either from or days, since each says when the period begins")
    first = _read_day("from", from_, fleet.time_zone) if from_ else None
    now = today(fleet.time_zone)
    last = _read_day("to", to, fleet.time_zone) if to else max(now, first or now)
    if first and first > last:
        raise InvalidInput(f"the period ends before it begins: from is {first}, and to is {last}")
    return first or last - timedelta((days or min(USUAL_DAYS, fleet.days)) - 1), last


def _read_day(name: str, given: str, time_zone: str) -> date:
    """Usage is counted by the day, so a time stands for the whole day in which it falls."""
    with suppress(ValueError, OverflowError):
        read = datetime.fromisoformat(iso_text(given))
        if read.year >= 1970:
            return (read.astimezone(ZoneInfo(time_zone)) if read.tzinfo else read).date()
    raise InvalidInput(f"{name} must be a day since 1970, as in 2026-03-31, not {given[:40]!r}")


def _label(row: UsageRow, by: Grouping) -> dict[str, object]:
    is_erased = row.chat.endswith(":")
    label = {
        "person": {"account": row.account, "person": row.person.id},
        "chat": {"account": row.account, "chat": "" if is_erased else row.chat},
        "account": {"account": row.account},
        "day": {"day": str(row.day)},
    }[by]
    return {**label, "is_erased": True} if is_erased and by in ("person", "chat") else {**label}


def _counts(cost: Cost) -> Counts:
    return cast(Counts, {"tokens": cost.tokens} | asdict(cost))

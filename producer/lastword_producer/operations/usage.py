"""Sums the tokens and turns up by person, chat, account or day."""

from collections import defaultdict
from dataclasses import asdict
from typing import Annotated, Literal, cast

from pydantic import Field
from typing_extensions import TypedDict

from lastword_shared.errors import InvalidInput
from lastword_shared.model.usage import Cost, last_days
from lastword_shared.store.fleet.announcements import Retention
from lastword_shared.store.people.usage import UsageRow
from .table import Context, OneAccount, Report, Table, counted, operation, short_name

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
    },
)


def _view(report: Report) -> list[Table]:
    labels, period = _LABELS[report["by"]], f"from {report['from']} to {report['to']}"
    if not report["rows"]:
        return [[[f"Nothing was used {period}."]]]

    def counts(row: Report) -> list[str]:
        return [f"{row[name]:,}" for name in _COUNTS]

    heads = [name.removesuffix("_tokens").upper() for name in (*labels, *_COUNTS)]
    rows = [
        [
            *(short_name(row[name]) if name == "name" else row[name] or "-" for name in labels),
            *counts(row),
        ]
        for row in report["rows"]
    ]
    total = ["total", *[""] * (len(labels) - 1), *counts(report["total"])]
    more = f" The total includes {counted(report['more'], 'more row')}." if report["more"] else ""
    return [[heads, *rows, total], [[f"This is {period}, in {report['time_zone']}.{more}"]]]


@operation("read", route="GET /usage", command="usage", view=_view)
async def get_usage(
    context: Context,
    *,
    by: Annotated[Grouping, Field(description="What each row sums up.")] = "person",
    days: Annotated[int | None, Field(description="How many, up to today. Usually 30.")] = None,
    account: OneAccount = None,
    limit: Annotated[int, Field(ge=1, le=10_000, description="How many rows to show.")] = 100,
) -> UsageReport:
    """Show tokens and turns by person, chat, account or day."""
    store = context.store
    fleet = await Retention(store.shards, context.registry.settings).of_usage()
    kept = fleet.days
    if days is not None and not 1 <= days <= kept:
        raise InvalidInput(f"days must be from 1 to {kept}, for which usage is kept (usage_days)")
    period = last_days(days or min(USUAL_DAYS, kept), fleet.time_zone)
    costs: dict[tuple[str, ...], Cost] = defaultdict(Cost)
    labels: dict[tuple[str, ...], dict[str, str]] = {}
    async for row in store.usage.rows(period):
        if account in (None, row.account):
            label = _label(row, by)
            group = tuple(label.values())
            costs[group] += row.cost
            labels[group] = label | ({"name": row.person.name} if by == "person" else {})
    groups = list(costs) if by == "day" else sorted(costs, key=lambda g: (-costs[g].tokens, g))
    return {
        "by": by,
        "from": str(period[0]),
        "to": str(period[-1]),
        "time_zone": fleet.time_zone,
        "caps": {"person": fleet.person_cap, "account": fleet.account_cap},
        "total": _counts(sum(costs.values(), Cost())),
        "rows": [
            cast(UsageLine, {**labels[group], **_counts(costs[group])}) for group in groups[:limit]
        ],
        "more": max(0, len(groups) - limit),
    }


def _label(row: UsageRow, by: Grouping) -> dict[str, str]:
    return {
        "person": {"account": row.account, "person": row.person.id},
        "chat": {"account": row.account, "chat": "" if row.chat.endswith(":") else row.chat},
        "account": {"account": row.account},
        "day": {"day": str(row.day)},
    }[by]


def _counts(cost: Cost) -> Counts:
    return cast(Counts, {"tokens": cost.tokens} | asdict(cost))

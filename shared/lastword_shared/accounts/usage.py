"""Sums the ledger up by person, chat, account or day."""

from collections import defaultdict
from dataclasses import asdict
from typing import Literal

from lastword_shared.accounts import Report
from lastword_shared.errors import InvalidInput
from lastword_shared.protocol.usage import Cost, last_days
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.retention import Retention
from lastword_shared.store.usage import Row

Grouping = Literal["person", "chat", "account", "day"]
USUAL_DAYS = 30
USUAL_ROWS, MOST_ROWS = 100, 10_000


async def report_usage(
    store: Store,
    settings: Settings,
    by: Grouping = "person",
    days: int | None = None,
    account: str | None = None,
    limit: int = USUAL_ROWS,
) -> Report:
    fleet = await Retention(store.shards, settings).of_usage()
    kept = fleet.days
    if days is not None and not 1 <= days <= kept:
        raise InvalidInput(f"days must be from 1 to {kept}, for which usage is kept (usage_days)")
    if not 1 <= limit <= MOST_ROWS:
        raise InvalidInput(f"limit must be from 1 to {MOST_ROWS:,}")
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
        "rows": [labels[group] | _counts(costs[group]) for group in groups[:limit]],
        "more": max(0, len(groups) - limit),
    }


def _label(row: Row, by: Grouping) -> dict[str, str]:
    return {
        "person": {"account": row.account, "person": row.person.id},
        "chat": {"account": row.account, "chat": "" if row.chat.endswith(":") else row.chat},
        "account": {"account": row.account},
        "day": {"day": str(row.day)},
    }[by]


def _counts(cost: Cost) -> dict[str, int]:
    return {"turns": cost.turns, "tokens": cost.tokens} | asdict(cost)

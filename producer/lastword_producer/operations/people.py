"""Sums the ledger up by person, chat, account or day.

What an owner changes and reads while the fleet runs: accounts, access and usage. The commands and
the HTTP API both call this, so they give the same reports.
"""

import asyncio
import logging
from collections import defaultdict
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from lastword_shared.errors import InvalidInput
from lastword_shared.model.usage import Cost, last_days
from lastword_shared.platform.hosting import HostedAccount
from lastword_shared.runtime.registry import Registry
from lastword_shared.settings import Settings
from lastword_shared.settings.accounts import Account
from lastword_shared.store import Store
from lastword_shared.store.fleet.announcements import Retention
from lastword_shared.store.people.access import Rule, Scope
from lastword_shared.store.people.usage import UsageRow

Report = dict[str, Any]


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


log = logging.getLogger(__name__)

ID_CHARACTERS = 255
ACCOUNTS_AT_ONCE = 20
REFUSED_SHOWN = 500

_SENTENCES = {
    "allow": "{subject} is allowed on {account}.",
    "deny": "{subject} is denied on {account}.",
    None: "{subject} has no rule on {account}, so allowed_users decides.",
}


async def set_rule(registry: Registry, account: str, typed: str, rule: Rule | None) -> Report:
    await registry.refresh()
    known, typed = registry.get(account), typed.strip()
    bare = read_id(known, typed.removeprefix(f"{account}:"))
    scope: Scope = ""
    if isinstance(known, HostedAccount):  # An app names its people and its chats as it likes.
        scope = "chat " if typed.startswith(f"{account}:") else "person "
    changed = await registry.store.access.set_rule(account, bare, rule, scope)
    subject = _shown(account, scope + bare)
    summary = _SENTENCES[rule].format(
        subject=f"The {scope}{subject}" if scope else subject, account=account
    )
    log.info(summary)
    return {"account": account, "id": subject, "rule": rule, "changed": changed, "summary": summary}


async def list_rules(registry: Registry, account: str) -> Report:
    await registry.refresh()
    listed = getattr(registry.get(account), "allowed_users", ())
    rules = await registry.store.access.rules(account)
    return {
        "account": account,
        "allowed_users": list(listed),
        "rules": [
            {"id": _shown(account, each.id), "rule": each.rule, "at": timestamp(each.at)}
            for each in rules
        ],
    }


async def list_refused(registry: Registry, account: str | None = None) -> Report:
    """The latest comes first."""
    await registry.refresh()
    if account:
        registry.get(account)
    names, found = [account] if account else list(registry.accounts), []
    for start in range(0, len(names), ACCOUNTS_AT_ONCE):
        some = names[start : start + ACCOUNTS_AT_ONCE]
        lists = await asyncio.gather(*map(registry.store.access.refused, some))
        found += [
            (at, name, who) for name, rows in zip(some, lists, strict=True) for who, at in rows
        ]
    found.sort(key=lambda row: row[0], reverse=True)
    return {
        "refused": [
            {
                "account": name,
                "id": who.id,
                "name": who.name,
                "chat": who.chat,
                "group": who.group,
                "at": timestamp(at),
            }
            for at, name, who in found[:REFUSED_SHOWN]
        ]
    }


def _shown(account: str, stored: str) -> str:
    """A rule's id as it would be typed."""
    if stored.startswith("chat "):
        return f"{account}:{stored.removeprefix('chat ')}"
    return stored.removeprefix("person ")


def read_id(account: Account, typed: str) -> str:
    """A person's id as `allowed_users` would read it, or a group's part of its chat's name."""
    if not (typed and typed.isprintable() and len(typed) <= ID_CHARACTERS):
        raise InvalidInput(f"an id is one line of 1 to {ID_CHARACTERS} characters")
    if typed == "*":
        raise InvalidInput("a rule is for one person or one group; * belongs in allowed_users")
    if group := account.group_named(typed):
        return group
    if not (field := type(account).model_fields.get("allowed_users")):
        return typed
    try:
        ids: tuple[str, ...] = TypeAdapter(field.rebuild_annotation()).validate_python(typed)
    except ValidationError:
        ids = ()
    if len(ids) != 1 or ids[0] == "*":
        raise InvalidInput(
            f"{typed[:80]!r} is not the id of one person or one group on {account.platform}: "
            "`lastword refused` shows the ids of those who have written"
        )
    return ids[0]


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


def _label(row: UsageRow, by: Grouping) -> dict[str, str]:
    return {
        "person": {"account": row.account, "person": row.person.id},
        "chat": {"account": row.account, "chat": "" if row.chat.endswith(":") else row.chat},
        "account": {"account": row.account},
        "day": {"day": str(row.day)},
    }[by]


def _counts(cost: Cost) -> dict[str, int]:
    return {"turns": cost.turns, "tokens": cost.tokens} | asdict(cost)

"""Allows and denies people and groups, and lists those who were refused."""

import asyncio
import logging

from pydantic import TypeAdapter, ValidationError

from lastword_shared.accounts import Report, timestamp
from lastword_shared.accounts.registry import Registry
from lastword_shared.errors import InvalidInput
from lastword_shared.seam.hosting import HostedAccount
from lastword_shared.settings.accounts import Account
from lastword_shared.store.access import Rule, Scope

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

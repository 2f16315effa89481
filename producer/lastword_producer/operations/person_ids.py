"""Reads a person's id as someone has typed it, into the form in which it is stored."""

import re
from collections import defaultdict
from contextlib import suppress

from pydantic import TypeAdapter, ValidationError

from lastword_shared.archive.rows import PersonId
from lastword_shared.errors import InvalidInput, Unavailable
from lastword_shared.model.address import (
    ACCOUNT_PATTERN,
    API,
    PERSON_ID_CHARACTERS,
    TERMINAL,
    check_account_name,
)
from lastword_shared.runtime.registry import Registry
from lastword_shared.settings.accounts import Account
from .table import Context


def read_id(account: Account, typed: str) -> str:
    """A person's id as `allowed_users` would read it, or a group's part of its chat's name."""
    if not (typed and typed.isprintable() and len(typed) <= PERSON_ID_CHARACTERS):
        raise InvalidInput(f"an id is one line of 1 to {PERSON_ID_CHARACTERS} characters")
    if typed == "*":
        raise InvalidInput("a rule is for one person or one group; * belongs in allowed_users")
    if group := account.group_named(typed):
        return group
    if not (field := type(account).model_fields.get("allowed_users")):
        return typed
    try:
        ids: tuple[str, ...] = TypeAdapter(field.rebuild_annotation()).validate_python([typed])
    except ValidationError:
        ids = ()
    if any(each.startswith("*@") for each in ids):
        raise InvalidInput("that is a domain, which only allowed_users takes: name one address")
    if len(ids) != 1 or ids[0] == "*":
        raise InvalidInput(
            f"{typed[:80]!r} is not the id of one person or one group on {account.platform}: "
            "`lastword refused` shows the ids of those who have written"
        )
    return ids[0]


async def person_named(registry: Registry, account: str, typed: str) -> str:
    """Reads one person's id. An account that no longer exists may still have people to erase."""
    if account not in (API, TERMINAL):
        check_account_name(account)
    if not (typed := typed.strip()):
        raise InvalidInput("the person's id is empty")
    await registry.refresh()
    if not (known := registry.accounts.get(account)):
        return typed
    if known.group_named(typed):
        raise InvalidInput("that is a group: erase it by its chat's name, with `lastword forget`")
    return read_id(known, typed)


async def ids_meant_by(context: Context, typed: str) -> list[PersonId]:
    """Reads an id or `ACCOUNT:ID` as it stands, and as each platform would store it."""
    with suppress(Unavailable):  # The archive can be read without Redis.
        await context.registry.refresh()
    known = {n: a for n, a in context.registry.accounts.items() if context.caller.may_see(n)}
    by_platform: dict[str, list[str]] = defaultdict(list)
    for name, account in known.items():
        by_platform[account.platform].append(name)
    ids, readings = [PersonId(typed)], [(typed, names) for names in by_platform.values()]
    if named := re.fullmatch(f"({ACCOUNT_PATTERN}):(.+)", typed):
        ids.append(PersonId(named[2], [named[1]]))
        readings.append((named[2], [named[1]]))
    for text, names in readings:
        with suppress(InvalidInput):  # It is no id on that platform.
            ids += [PersonId(read_id(known[names[0]], text), names)] if names[0] in known else []
    return ids

"""Reads pages of transcripts, of the audit and of a search."""

from collections.abc import Collection, Sequence
from dataclasses import fields
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Select, Table, false, func, or_, select, union
from sqlalchemy.ext.asyncio import AsyncConnection

from lastword_shared.model.address import ignores_case, room_of, rooms_named_after
from .database import Database
from .rows import NEVER, AuditRow, PersonId, Row, TurnRow, Wanted, storable_id
from .search import find
from .tables import audit, turns

R = TypeVar("R", bound=Row)
Condition = ColumnElement[bool]


async def read_turns(
    database: Database, wanted: Wanted, count: int, person: tuple[str, str] | None = None
) -> list[TurnRow]:
    """The oldest comes first. A person, as an account and an id, has what `forget` would erase."""
    async with database.reading() as connection:
        query = _page(turns, TurnRow, wanted, is_descending=False).limit(count)
        if person:
            who = person[0], storable_id(person[1])
            own = await own_chats(connection, *who)
            query = query.where(is_about(turns, *who) | is_in_any(turns, own))
        return await fetch(connection, TurnRow, query)


async def read_audit(
    database: Database,
    wanted: Wanted,
    count: int,
    person_ids: Sequence[PersonId],
    tool: str | None,
    kind: str | None,
) -> list[AuditRow]:
    """Reads the audit, latest first. With ids, only what one of them has asked or decided."""
    query = _page(audit, AuditRow, wanted, is_descending=True).limit(count)
    if person_ids:
        query = query.where(or_(*map(_has_asked_or_decided, person_ids)))
    if tool is not None:
        query = query.where(func.lower(audit.c.tool) == func.lower(storable_id(tool)))
    if kind is not None:
        query = query.where(audit.c.type == kind)
    async with database.reading() as connection:
        return await fetch(connection, AuditRow, query)


async def search_turns(
    database: Database, wanted: Wanted, count: int, words: set[str]
) -> list[TurnRow]:
    """The turn that was archived last comes first."""
    places = wanted.accounts
    if wanted.chat and (places is None or wanted.chat.partition(":")[0] in places):
        places = [wanted.chat]
    elif wanted.chat:
        places = []
    async with database.reading() as connection:
        before = await _seq_after(connection, wanted.after)
        found = await find(connection, words, places, before, count)
        query = select_rows(turns, TurnRow).where(turns.c.seq.in_(found))
        return await fetch(connection, TurnRow, query.order_by(turns.c.seq.desc()))


async def _seq_after(connection: AsyncConnection, after: tuple[int, str] | None) -> int:
    """Where a search goes on. No cursor holds that, as it counts the turns of all accounts."""
    if after is None:
        return int(await connection.scalar(select(func.max(turns.c.seq))) or 0) + 1
    at, name = after
    query = select(turns.c.seq).where(turns.c.at <= at).limit(1)
    seq = await connection.scalar(query.where(turns.c.at == at, turns.c.id == storable_id(name)))
    # If that row has been erased, the one before it in time is the next to look at.
    return int(seq or (await connection.scalar(query.order_by(turns.c.at.desc())) or -1) + 1)


async def own_chats(
    connection: AsyncConnection, account: str, person: str, until: int = NEVER
) -> set[str]:
    """The chats that are a person's alone, by the rule of store/people/erasure.py.

    They have asked there directly or it has their name, and nobody else has asked there.
    """
    asked = (
        select(table.c.chat).where(is_about(table, account, person), table.c.is_direct)
        for table in (turns, audit)
    )
    chats = set(await connection.scalars(union(*asked)))
    chats |= (named := rooms_named_after(account, person))
    if ignores_case(person):
        spellings = (
            select(table.c.room).where(
                is_of_account(table, account),
                func.lower(table.c.room).in_(sorted(map(str.lower, named))),
            )
            for table in (turns, audit)
        )
        chats.update(await connection.scalars(union(*spellings)))
    others = (
        select(table.c.chat).where(
            table.c.room.in_({room_of(chat) for chat in chats}),
            table.c.at <= until,
            table.c.is_direct.is_not(None),
            ~table.c.is_direct | (table.c.person != person),
        )
        for table in (turns, audit)
    )
    shared = set(await connection.scalars(union(*others)))
    own = chats - shared - set(map(room_of, shared))
    return {chat for chat in own if chat == room_of(chat) or room_of(chat) not in own}


def is_in_any(table: Table, chats: Collection[str]) -> Condition:
    """A room has its threads."""
    if not chats:
        return false()
    rooms, named = sorted(set(map(room_of, chats))), sorted(chats)
    return table.c.room.in_(rooms) & (table.c.room.in_(named) | table.c.chat.in_(named))


def _has_asked_or_decided(person: PersonId) -> Condition:
    asked, decided = (each == storable_id(person.id) for each in (audit.c.person, audit.c.decider))
    if person.accounts is not None:
        asked &= audit.c.person_account.in_(person.accounts)
        decided &= audit.c.decider_account.in_(person.accounts)
    return asked | decided


def is_of_account(table: Table, account: str) -> Condition:
    """Whether a row is in one of the account's chats, in a form that the index of rooms serves."""
    return table.c.room.between(f"{account}:", f"{account};")


def is_about(table: Table, account: str, person: str) -> Condition:
    return (table.c.person_account == account) & (table.c.person == person)


def has_decided(account: str, person: str) -> Condition:
    return (audit.c.decider_account == account) & (audit.c.decider == person)


def select_rows(table: Table, kind: type[Row]) -> Select[Any]:
    return select(*(table.c[each.name] for each in fields(kind)))


async def fetch(connection: AsyncConnection, kind: type[R], query: Select[Any]) -> list[R]:
    return [kind(**row) for row in (await connection.execute(query)).mappings()]


def _page(table: Table, kind: type[Row], wanted: Wanted, is_descending: bool) -> Select[Any]:
    at, name = table.c.at, table.c.id
    query = select_rows(table, kind).where(at.between(wanted.since, wanted.until))
    if wanted.accounts is not None:
        query = query.where(table.c.account.in_(sorted(wanted.accounts)))
    if wanted.chat is not None:
        query = query.where(is_in_any(table, [wanted.chat]))
    if wanted.after:
        last_at, last = wanted.after[0], storable_id(wanted.after[1])
        if is_descending:
            query = query.where(at <= last_at, (at < last_at) | (name < last))
        else:
            query = query.where(at >= last_at, (at > last_at) | (name > last))
    return query.order_by(at.desc(), name.desc()) if is_descending else query.order_by(at, name)

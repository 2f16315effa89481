"""The search index. It finds the turns that have all of some words, the latest first.

A turn's account and its chat are words of it too, so a filter narrows a search and never slows it.
"""

import asyncio
from collections.abc import Collection, Mapping

from sqlalchemy import func, select, text
from sqlalchemy.ext.asyncio import AsyncConnection

from .database import is_sqlite
from .rows import TurnRow
from .tables import words
from .words import word_for, words_of

FIRST_WINDOW = 2000
WIDEST_WINDOW = 128_000

_INTO_SQLITE = text("INSERT INTO lastword_words (rowid, words) VALUES (:seq, :words)")
_INTO_POSTGRESQL = text("INSERT INTO lastword_words VALUES (:seq, string_to_array(:words, ' '))")
_IN_SQLITE = text(
    "SELECT rowid FROM lastword_words WHERE lastword_words MATCH :query AND rowid < :before "
    "ORDER BY rowid DESC LIMIT :count"
)
_IN_POSTGRESQL = """
    WITH found AS MATERIALIZED (
        SELECT rowid FROM lastword_words
        WHERE rowid >= :start AND rowid < :before AND words @> :words {}
    ) SELECT rowid FROM found ORDER BY rowid DESC LIMIT :count
"""
_PLAN_EACH_TIME = text(
    "SELECT set_config('plan_cache_mode', 'force_custom_plan', true), "
    "set_config('jit', 'off', true)"
)


async def index(connection: AsyncConnection, rows: Mapping[int, TurnRow]) -> None:
    """Enters turns by their `seq`."""
    if rows:
        statement = _INTO_SQLITE if is_sqlite(connection) else _INTO_POSTGRESQL
        values = await asyncio.to_thread(_as_values, rows)  # A long turn takes a while.
        await connection.execute(statement, values)


async def find(
    connection: AsyncConnection,
    wanted: Collection[str],
    places: Collection[str] | None,
    before: int,
    count: int,
) -> list[int]:
    """The `seq` of turns before that one. They are in any of `places`: accounts or chats."""
    if not wanted or (places is not None and not places):
        return []
    any_of = [word_for(place) for place in places or ()]
    if not is_sqlite(connection):
        return await _find_in_postgresql(connection, list(wanted), any_of, before, count)
    groups = [[word] for word in wanted] + [any_of] * bool(any_of)
    query = " AND ".join("(" + " OR ".join(f'"{w}"' for w in group) + ")" for group in groups)
    values = {"query": query, "before": before, "count": count}
    return list(await connection.scalars(_IN_SQLITE, values))


async def _find_in_postgresql(
    connection: AsyncConnection, wanted: list[str], any_of: list[str], before: int, count: int
) -> list[int]:
    """Looks through ever wider windows, from the latest turn back.

    Its index has no order. Asked in one statement, it would either fetch every turn that has a
    common word, or read the whole table backwards for a rare one.
    """
    await connection.execute(_PLAN_EACH_TIME)
    statement = text(_IN_POSTGRESQL.format("AND words && :any_of" if any_of else ""))
    first = await connection.scalar(select(func.min(words.c.rowid))) or before
    found: list[int] = []
    width = FIRST_WINDOW
    while len(found) < count and before > first:
        window = {"start": before - width, "before": before, "count": count - len(found)}
        found += await connection.scalars(statement, window | {"words": wanted, "any_of": any_of})
        before, width = before - width, min(4 * width, WIDEST_WINDOW)
    return found


def _as_values(rows: Mapping[int, TurnRow]) -> list[dict[str, object]]:
    return [{"seq": seq, "words": _words(row)} for seq, row in sorted(rows.items())]


def _words(row: TurnRow) -> str:
    quoted = [text for each in row.quotations for text in (each["text"], *each["files"])]
    said = " ".join([row.question, row.answer, *row.files, *row.answer_files, *quoted])
    return " ".join(words_of(said) | set(map(word_for, {row.account, row.room, row.chat})))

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

BLOCK_TURNS = 32_768
"""So many turns in a row share a word that names their block. It is stored, so it cannot change."""

_INTO_SQLITE = text("INSERT INTO lastword_words (rowid, words) VALUES (:seq, :words)")
_INTO_POSTGRESQL = text("INSERT INTO lastword_words VALUES (:seq, string_to_array(:words, ' '))")
_IN_SQLITE = text(
    "SELECT rowid FROM lastword_words WHERE lastword_words MATCH :query AND rowid < :before "
    "ORDER BY rowid DESC LIMIT :count"
)
_IN_POSTGRESQL = """
    WITH found AS MATERIALIZED (SELECT rowid FROM lastword_words WHERE words @> :words {})
    SELECT rowid FROM found WHERE rowid < :before ORDER BY rowid DESC LIMIT :count
"""
_USE_THE_INDEX = text(
    "SELECT set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)"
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
    """Looks through one block of turns at a time, from the latest back.

    Its index has no order. Asked in one statement, it would either fetch every turn that has a
    common word, or read the whole table backwards for a rare one.
    """
    await connection.execute(_USE_THE_INDEX)
    statement = text(_IN_POSTGRESQL.format("AND words && :any_of" if any_of else ""))
    first = await connection.scalar(select(func.min(words.c.rowid))) or before
    found: list[int] = []
    while len(found) < count and before > first:
        values = {"before": before, "count": count - len(found), "any_of": any_of}
        values["words"] = [*wanted, _block_word(before - 1)]
        found += await connection.scalars(statement, values)
        before = (before - 1) // BLOCK_TURNS * BLOCK_TURNS
    return found


def _block_word(seq: int) -> str:
    return word_for(f"#{seq // BLOCK_TURNS}")


def _as_values(rows: Mapping[int, TurnRow]) -> list[dict[str, object]]:
    return [
        {"seq": seq, "words": f"{_words(row)} {_block_word(seq)}"}
        for seq, row in sorted(rows.items())
    ]


def _words(row: TurnRow) -> str:
    quoted = [text for each in row.quotations for text in (each["text"], *each["files"])]
    said = " ".join([row.question, row.answer, *row.files, *row.answer_files, *quoted])
    return " ".join(words_of(said) | set(map(word_for, {row.account, row.room, row.chat})))

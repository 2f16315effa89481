"""Writes rows. A row that is there already stays as it is, so a batch is safe to repeat."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import literal, select
from sqlalchemy.ext.asyncio import AsyncConnection

from .database import Database, insert_into
from .erasing import without_the_erased
from .rows import Batch, TurnRow
from .search import index
from .tables import audit, mentions, turns

UNSTORABLE = "[This could not be archived.]"


async def write(database: Database, batch: Batch) -> None:
    """Writes all of a batch or, if it raises, nothing."""
    if not (batch.turns or batch.audit):
        return
    async with database.writing() as connection:
        await _write_mentions(connection, batch)
        batch = await without_the_erased(connection, batch)
        if batch.turns:
            await _write_turns(connection, batch.turns)
        if batch.audit:
            new_rows = insert_into(connection, audit).on_conflict_do_nothing()
            await connection.execute(new_rows, [vars(row) for row in batch.audit])


def without_content(batch: Batch) -> Batch:
    """What is kept of rows that the database refuses: that they happened, where, and to whom."""
    kept = ("id", "at", "account", "room", "chat", "person_account", "person", "is_direct", "state")
    return replace(
        batch,
        turns=[
            TurnRow(**{name: getattr(row, name) for name in kept}, answer=UNSTORABLE)
            for row in batch.turns
        ],
        audit=[replace(row, text=UNSTORABLE, detail="", reply="") for row in batch.audit],
    )


async def _write_turns(connection: AsyncConnection, rows: Sequence[TurnRow]) -> None:
    by_key = {(row.id, row.at): row for row in rows}
    new_rows = insert_into(connection, turns).on_conflict_do_nothing()
    written = await connection.execute(
        new_rows.returning(turns.c.seq, turns.c.id, turns.c.at),
        [vars(row) for row in by_key.values()],
    )
    await index(connection, {seq: by_key[name, at] for seq, name, at in written})


async def _write_mentions(connection: AsyncConnection, batch: Batch) -> None:
    new_rows = insert_into(connection, mentions).on_conflict_do_nothing()
    if batch.mentions:
        await connection.execute(new_rows, [vars(each) for each in batch.mentions])
    for turn, dead in batch.resent.items():
        shared = select(literal(turn), mentions.c.digest, mentions.c.at)
        shared = shared.where(mentions.c.turn == dead)
        await connection.execute(new_rows.from_select(["turn", "digest", "at"], shared))

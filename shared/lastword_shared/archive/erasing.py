"""Erases a chat, a person or an account from the archive, and what is past its retention.

An erasure covers what came up to its time. It rewrites the rows that are there, and leaves marks,
by which `without_the_erased` does the same to rows that come later. So the order does not matter,
and both are safe to repeat.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Table, case, delete, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from lastword_shared import clock
from lastword_shared.model.journal import Entry
from lastword_shared.model.request import ERASED
from .database import Database, insert_into, note_unpurged
from .queries import (
    Condition,
    fetch,
    has_decided,
    is_about,
    is_in_any,
    is_of_account,
    own_chats,
    select_rows,
)
from .rows import (
    ACTIONS,
    AuditRow,
    Batch,
    Quotation,
    Row,
    TurnRow,
    digest_of,
    milliseconds,
    storable_id,
)
from .search import index
from .tables import audit, erasures, mentions, turns, words

ERASURES = ("person.erased", "chat.erased", "account.erased")
AT_ONCE = 5000
"""A statement takes so many rows or names."""
DAY = 86_400
MARK_DAYS = 30
"""A mark lasts so much longer than the journal, from which a late row could come."""


def _blank(*columns: str) -> dict[str, Any]:
    return dict.fromkeys(columns, "") | {"is_erased": True}


# What an entry of the audit loses.
_NO_WORDS = _blank("text", "detail", "reply")
_NO_PERSON = _NO_WORDS | _blank("person_account", "person", "person_name", "subject")
_NO_DECIDER = _blank("decider_account", "decider", "decider_name", "reply")
_NO_CHAT = _NO_PERSON | _blank("room", "chat")
_NO_ACCOUNT = _NO_CHAT | _blank("account")


async def erase(database: Database, entry: Entry) -> None:
    """Carries out one of the journal's erasures. `Database.purge` must follow."""
    async with database.writing() as connection:
        erasure = _Erasure(connection, milliseconds(entry.at))
        if entry.type == "account.erased":
            await erasure.of_account(entry.account)
        elif entry.type == "chat.erased":
            await erasure.of_chats([entry.chat])
        else:
            person, own = storable_id(entry.facts["person"]), entry.facts.get("chats", "").split()
            await erasure.of_person(entry.account, person, own)
        # Even with no row to erase, the file may have bytes of rows that have expired.
        if erasure.rows or "copy" not in entry.facts:
            await note_unpurged(connection)


@dataclass
class _Erasure:
    connection: AsyncConnection
    at: int
    rows: int = 0
    """It counts those that were deleted or changed."""

    async def of_account(self, account: str) -> None:
        await self._mark([digest_of(account)])
        await self._delete(is_of_account(turns, account))
        await self._delete(turns.c.person_account == account)
        await self._blank(audit.c.account == account, _NO_ACCOUNT)
        await self._blank(audit.c.person_account == account, _NO_PERSON)
        await self._blank(audit.c.decider_account == account, _NO_DECIDER)

    async def of_chats(self, chats: Collection[str]) -> None:
        """Whoever decided in an approvers' chat was not in these, and stays."""
        for some in _chunks(chats):
            await self._mark(map(digest_of, some))
            await self._delete(is_in_any(turns, some))
            await self._blank(is_in_any(audit, some) & ~audit.c.is_relayed, _NO_CHAT | _NO_DECIDER)
            await self._blank(is_in_any(audit, some), _NO_CHAT)

    async def of_person(self, account: str, person: str, own: Collection[str]) -> None:
        """`own` has the chats that Redis knew to be theirs. The archive may know of older ones."""
        await self.of_chats({*own, *await own_chats(self.connection, account, person, self.at)})
        theirs = is_about(turns, account, person)
        answers = select(turns.c.room, turns.c.pages).where(theirs, turns.c.at <= self.at)
        digests = {digest_of(account, person)}
        for room, pages in await self.connection.execute(answers):
            digests.update(digest_of(room, page) for page in pages)
        for some in _chunks(digests):
            await self._mark(some)
            await self._erase_answers(some)
        await self._delete(theirs)
        await self._blank(is_about(audit, account, person), _NO_PERSON)
        await self._blank(has_decided(account, person), _NO_DECIDER)

    async def _erase_answers(self, digests: Collection[str]) -> None:
        """Erases these quotations from others' turns, with the answers that may repeat them."""
        quoting = select(mentions.c.turn).where(
            mentions.c.digest.in_(digests), mentions.c.at <= self.at
        )
        for some in _chunks(set(await self.connection.scalars(quoting))):
            for row in await fetch(
                self.connection, TurnRow, select_rows(turns, TurnRow).where(turns.c.id.in_(some))
            ):
                if (unquoted := _unquoted(row, digests)) != row:
                    await self._rewrite(unquoted)
            has_words = audit.c.turn.in_(some) & (audit.c.text != "")
            self.rows += await _update_audit(self.connection, has_words, _NO_WORDS)

    async def _rewrite(self, row: TurnRow) -> None:
        rewrite = update(turns).where(turns.c.id == row.id, turns.c.at == row.at).values(vars(row))
        seq = (await self.connection.execute(rewrite.returning(turns.c.seq))).scalar_one()
        await self.connection.execute(delete(words).where(words.c.rowid == seq))
        await index(self.connection, {seq: row})
        self.rows += 1

    async def _mark(self, digests: Iterable[str]) -> None:
        marks = insert_into(self.connection, erasures)
        later = case((erasures.c.at > self.at, erasures.c.at), else_=self.at)
        await self.connection.execute(
            marks.on_conflict_do_update(index_elements=["digest"], set_={"at": later}),
            [{"digest": digest, "at": self.at} for digest in digests],
        )

    async def _delete(self, which: Condition) -> None:
        while count := await _delete_some(self.connection, turns, which & (turns.c.at <= self.at)):
            self.rows += count

    async def _blank(self, which: Condition, values: dict[str, Any]) -> None:
        self.rows += await _update_audit(self.connection, which & (audit.c.at <= self.at), values)


async def without_the_erased(connection: AsyncConnection, batch: Batch) -> Batch:
    """The batch as it would be had it been written before the erasures that cover it."""
    rows = [*batch.turns, *batch.audit]
    later = select(erasures).where(erasures.c.at >= min(row.at for row in rows))
    marks = {mark.digest: mark.at for mark in await connection.execute(later)}
    quoted = await _erased_quotations(connection, batch) if marks or batch.audit else {}

    def covers(row: Row, *name: str) -> bool:
        return bool(marks) and marks.get(digest_of(*name), -1) >= row.at

    def has_lost_its_chat(row: Row) -> bool:
        return covers(row, row.account) or covers(row, row.room) or covers(row, row.chat)

    def has_lost(row: Row, account: str, person: str) -> bool:
        return covers(row, account) or covers(row, account, person)

    def blanked(row: AuditRow) -> AuditRow:
        is_homeless = has_lost_its_chat(row)
        losses = (
            (_NO_WORDS, row.turn in quoted and row.text),
            (_NO_PERSON, has_lost(row, row.person_account, row.person)),
            (_NO_DECIDER, has_lost(row, row.decider_account, row.decider)),
            (_NO_DECIDER, is_homeless and not row.is_relayed),
            (_NO_CHAT, is_homeless),
            (_NO_ACCOUNT, covers(row, row.account)),
        )
        return replace(
            row, **{k: v for lost, applies in losses if applies for k, v in lost.items()}
        )

    return Batch(
        [
            _unquoted(row, quoted[row.id]) if row.id in quoted else row
            for row in batch.turns
            if not (has_lost_its_chat(row) or has_lost(row, row.person_account, row.person))
        ],
        [blanked(row) for row in batch.audit],
    )


async def _erased_quotations(connection: AsyncConnection, batch: Batch) -> dict[str, set[str]]:
    """Under each of the batch's turns that quotes what was erased, the digests of that."""
    names = {row.id for row in batch.turns} | {row.turn for row in batch.audit}
    query = select(mentions.c.turn, mentions.c.digest).where(
        mentions.c.turn.in_(names),
        erasures.c.digest == mentions.c.digest,
        erasures.c.at >= mentions.c.at,
    )
    found: dict[str, set[str]] = {}
    for turn, digest in await connection.execute(query):
        found.setdefault(turn, set()).add(digest)
    return found


def _unquoted(row: TurnRow, digests: Collection[str]) -> TurnRow:
    quotations = [
        Quotation(kind=each["kind"], name="", text=ERASED, files=[], digest="")
        if each["digest"] in digests
        else each
        for each in row.quotations
    ]
    return replace(row, quotations=quotations, answer=row.answer and ERASED, answer_files=[])


async def expire(database: Database, journal_seconds: float) -> bool:
    """Deletes some of the rows that are past their retention. Tells whether there may be more."""
    keep, now = database.settings, clock.now()

    def is_older(table: Table, days: float) -> Condition:
        return table.c.at < milliseconds(now - days * DAY)

    expired = (
        (turns, is_older(turns, keep.transcript_days)),
        (audit, is_older(audit, keep.transcript_days) & (audit.c.type == "feedback.given")),
        (audit, is_older(audit, keep.decision_days) & (audit.c.type == "prompt.decided")),
        (audit, is_older(audit, keep.tool_days) & (audit.c.type == "tool.called")),
        (audit, is_older(audit, keep.action_days) & audit.c.type.in_(ACTIONS)),
    )
    # A decision may come long after the question that quoted someone.
    needed = max(keep.transcript_days, keep.decision_days) + MARK_DAYS
    async with database.writing() as connection:
        counts = [await _delete_some(connection, table, which) for table, which in expired]
        await connection.execute(delete(mentions).where(is_older(mentions, needed)))
        is_spent = is_older(erasures, MARK_DAYS + journal_seconds / DAY)
        # A mention has the same checksum as its mark, and no use without that.
        marks = select(erasures.c.digest).where(is_spent)
        is_covered = marks.where(
            erasures.c.digest == mentions.c.digest, erasures.c.at >= mentions.c.at
        ).exists()
        await connection.execute(delete(mentions).where(mentions.c.digest.in_(marks), is_covered))
        await connection.execute(delete(erasures).where(is_spent))
    return AT_ONCE in counts


async def _delete_some(connection: AsyncConnection, table: Table, which: Condition) -> int:
    found = list(await connection.scalars(select(table.c.seq).where(which).limit(AT_ONCE)))
    if found and table is turns:
        await connection.execute(delete(words).where(words.c.rowid.in_(found)))
    if found:
        await connection.execute(delete(table).where(table.c.seq.in_(found)))
    return len(found)


async def _update_audit(
    connection: AsyncConnection, which: Condition, values: dict[str, Any]
) -> int:
    found = list(await connection.scalars(select(audit.c.seq).where(which)))
    for some in _chunks(found):
        await connection.execute(update(audit).where(audit.c.seq.in_(some)).values(values))
    return len(found)


def _chunks(items: Iterable[Any]) -> list[list[Any]]:
    ordered = sorted(items)
    return [ordered[start : start + AT_ONCE] for start in range(0, len(ordered), AT_ONCE)]

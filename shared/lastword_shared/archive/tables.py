"""The tables as queries see them. migrations/ makes them, and rows.py explains their columns."""

from typing import Any

from sqlalchemy import JSON, BigInteger, Boolean, Column, MetaData, Table, Text

_METADATA = MetaData()


def _columns(kind: Any, names: str) -> list[Column[Any]]:
    return [Column(name, kind) for name in names.split()]


def _common() -> list[Column[Any]]:
    return [
        Column("seq", BigInteger, primary_key=True),  # It counts up as rows are written.
        *_columns(Text, "id account room chat person_account person person_name"),
        Column("at", BigInteger),
        Column("is_direct", Boolean),
    ]


turns = Table(
    "lastword_turns",
    _METADATA,
    *_common(),
    *_columns(Text, "source state status author question answer notice reason provider"),
    *_columns(JSON, "files quotations answer_files pages"),
    *_columns(BigInteger, "finished_at delivered_at input_tokens output_tokens cached_tokens"),
)

audit = Table(
    "lastword_audit",
    _METADATA,
    *_common(),
    *_columns(Text, "type turn decider_account decider decider_name token means tool operation"),
    *_columns(Text, "subject outcome choice text detail reply"),
    *_columns(Boolean, "is_relayed is_erased"),
)

mentions = Table(
    "lastword_mentions", _METADATA, *_columns(Text, "turn digest"), Column("at", BigInteger)
)

erasures = Table("lastword_erasures", _METADATA, Column("digest", Text), Column("at", BigInteger))
"""When something was last erased. It keeps a late or a repeated row out."""

words = Table("lastword_words", _METADATA, Column("rowid", BigInteger), Column("words", Text))
"""The search index, by the `seq` of a turn: FTS5 in SQLite, and an array in PostgreSQL."""

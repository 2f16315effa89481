"""Creates the tables, and each database's own index of words."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

_NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_SEQ = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _columns(kind: Any, names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names.split()]


def _common() -> list[sa.Column[Any]]:
    return [
        sa.Column("seq", _SEQ, primary_key=True),
        *_columns(_NAME, "id account room chat person_account person"),
        *_columns(sa.BigInteger, "at"),
        *_columns(sa.Text, "person_name"),
        sa.Column("is_direct", sa.Boolean),
    ]


def upgrade() -> None:
    op.create_table(
        "lastword_turns",
        *_common(),
        *_columns(sa.Text, "source state status author question answer notice reason provider"),
        *_columns(sa.JSON, "files quotations answer_files pages"),
        *_columns(sa.BigInteger, "finished_at delivered_at"),
        *_columns(sa.BigInteger, "input_tokens output_tokens cached_tokens"),
    )
    op.create_table(
        "lastword_audit",
        *_common(),
        *_columns(_NAME, "type turn decider_account decider"),
        *_columns(sa.Text, "decider_name token means tool operation subject outcome choice"),
        *_columns(sa.Text, "text detail reply"),
        *_columns(sa.Boolean, "is_relayed is_erased"),
    )
    op.create_table(
        "lastword_mentions",
        *_columns(_NAME, "turn digest"),
        *_columns(sa.BigInteger, "at"),
        sa.PrimaryKeyConstraint("turn", "digest"),
    )
    op.create_table(
        "lastword_erasures",
        sa.Column("digest", _NAME, primary_key=True),
        *_columns(sa.BigInteger, "at"),
    )
    op.create_index("lastword_turns_by_id", "lastword_turns", ["id", "at"], unique=True)
    op.create_index("lastword_audit_by_id", "lastword_audit", ["id"], unique=True)
    for table, indexes in {
        "lastword_turns": ("at", "room at", "person_account person at"),
        "lastword_audit": ("at", "type at", "account at", "room at", "turn", "person", "decider"),
        "lastword_mentions": ("digest", "at"),
        "lastword_erasures": ("at",),
    }.items():
        for columns in map(str.split, indexes):
            op.create_index(f"{table}_by_{columns[0]}", table, columns)

    if op.get_bind().dialect.name == "sqlite":
        op.execute(
            "CREATE VIRTUAL TABLE lastword_words "
            "USING fts5(words, tokenize=ascii, detail=none, columnsize=0)"
        )
    else:  # An array has no limit that a turn could reach, as a tsvector has.
        op.execute(
            'CREATE TABLE lastword_words (rowid bigint PRIMARY KEY, words text[] COLLATE "C")'
        )
        op.execute(  # Every statement reads the whole list of pending entries, so it is short.
            "CREATE INDEX lastword_words_by_word ON lastword_words USING gin (words) "
            "WITH (gin_pending_list_limit = 1024)"
        )

"""Vectors, summaries and pins; chats' titles and time zones; and verdicts on stopped drafts."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from storage.cipher import Secret

revision = "0007"
down_revision = "0006"

WHOLE_NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    for name in ("timezone", "title"):
        op.add_column("chats", sa.Column(name, sa.String(), nullable=False, server_default=""))
    for name in ("embedded", "unsought"):
        op.add_column("messages", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("replies", sa.Column("overruled", sa.Boolean(), nullable=True))
    op.create_index(
        "ix_messages_unembedded",
        "messages",
        ["conversation_id", "position"],
        sqlite_where=sa.text("embedded = 0"),
        postgresql_where=sa.text("NOT embedded"),
    )
    _table(
        "vectors",
        *(sa.Column(name, WHOLE_NUMBER, nullable=False) for name in ("conversation_id", "message_id")),
        sa.Column("memory_id", WHOLE_NUMBER, nullable=True),
        sa.Column("vector", Secret(), nullable=False),
        _goes_with("vectors", "message_id", "messages"),
        _goes_with("vectors", "memory_id", "memories"),
    )
    op.create_index("ix_vectors_conversation_id_vectors_id", "vectors", ["conversation_id", "id"])
    _table(
        "summaries",
        *(sa.Column(name, WHOLE_NUMBER, nullable=False) for name in ("conversation_id", "until")),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("text", Secret(), nullable=False),
        _goes_with("summaries", "conversation_id", "conversations"),
        sa.UniqueConstraint("conversation_id", name="uq_summaries_conversation_id"),
    )
    _table(
        "pins",
        sa.Column("user_id", sa.String(), nullable=False),
        sa.Column("persona_id", WHOLE_NUMBER, nullable=False),
        sa.Column("chat_id", sa.String(), nullable=True),
        sa.Column("thread", sa.String(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        *(sa.Column(name, Secret(), nullable=False) for name in ("name", "text")),
        sa.ForeignKeyConstraint(["persona_id"], ["personas.id"], name="fk_pins_persona_id"),
        _goes_with("pins", "chat_id", "chats"),
    )
    for table, name in (("vectors", "message_id"), ("vectors", "memory_id"), ("pins", "user_id"), ("pins", "chat_id")):
        op.create_index(f"ix_{table}_{name}", table, [name])


def _table(name: str, *parts: Any) -> None:
    key = sa.Column("id", WHOLE_NUMBER, nullable=False), sa.PrimaryKeyConstraint("id", name=f"pk_{name}")
    op.create_table(name, *key, *parts, sqlite_autoincrement=True)


def _goes_with(table: str, column: str, other: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([column], [f"{other}.id"], name=f"fk_{table}_{column}", ondelete="CASCADE")

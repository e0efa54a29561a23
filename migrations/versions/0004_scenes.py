"""Casts, scene notes, admins' blocks, messages' copies and versions, and replies' habits and reactions."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    whole_number = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    for table, flag in (("chats", "follows"), ("chats", "role_play"), ("inbox", "plain")):
        op.add_column(table, sa.Column(flag, sa.Boolean(), nullable=False, server_default=sa.false()))
    for table, word in (("inbox", "thread"), ("messages", "kind")):
        op.add_column(table, sa.Column(word, sa.String(), nullable=False, server_default=""))
    op.add_column("messages", sa.Column("line", whole_number, nullable=True))
    for name in ("lore", "key", "handles"):
        op.add_column("messages", sa.Column(name, sa.String(), nullable=True))
    for name in ("habit", "reaction"):
        op.add_column("replies", sa.Column(name, sa.String(), nullable=True))
    for name in ("line", "key"):
        op.create_index(f"ix_messages_{name}", "messages", [name])
    op.create_table(
        "casts",
        sa.Column("chat_id", sa.String(), nullable=False),
        sa.Column("thread", sa.String(), nullable=False),
        sa.Column("persona_id", whole_number, nullable=False),
        sa.Column("position", whole_number, nullable=False),
        sa.ForeignKeyConstraint(["chat_id"], ["chats.id"], name="fk_casts_chat_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["persona_id"], ["personas.id"], name="fk_casts_persona_id"),
        sa.PrimaryKeyConstraint("chat_id", "thread", "persona_id", name="pk_casts"),
    )
    op.create_table(
        "scene_notes",
        sa.Column("id", whole_number, nullable=False),
        *(sa.Column(name, sa.String(), nullable=False) for name in ("chat_id", "thread", "about", "user_id")),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["chat_id"], ["chats.id"], name="fk_scene_notes_chat_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_scene_notes"),
        sqlite_autoincrement=True,
    )
    columns = ["chat_id", "thread", "about"]
    op.create_index("ix_scene_notes_chat_id_scene_notes_thread_scene_notes_about", "scene_notes", columns)
    op.create_table(
        "bans",
        sa.Column("scope", sa.String(), nullable=False),
        sa.Column("user_id", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("scope", "user_id", name="pk_bans"),
    )

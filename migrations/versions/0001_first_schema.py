"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

WHOLE_NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "inbox",
        sa.Column("id", WHOLE_NUMBER, nullable=False),
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("chat_id", sa.String(), nullable=False),
        sa.Column("user_id", sa.String(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.Column("message_id", WHOLE_NUMBER, nullable=True),
        sa.Column("payload", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_inbox")),
        sa.UniqueConstraint("key", name=op.f("uq_inbox_key")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_inbox_state_inbox_chat_id"), "inbox", ["state", "chat_id"], unique=False)
    op.create_index(op.f("ix_inbox_user_id"), "inbox", ["user_id"], unique=False)
    op.create_table(
        "outbox",
        sa.Column("id", WHOLE_NUMBER, nullable=False),
        sa.Column("chat_id", sa.String(), nullable=False),
        sa.Column("user_id", sa.String(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("payload", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_outbox")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_outbox_chat_id"), "outbox", ["chat_id"], unique=False)
    op.create_table(
        "personas",
        sa.Column("id", WHOLE_NUMBER, nullable=False),
        sa.Column("slug", sa.String(), nullable=False),
        sa.Column("listed", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_personas")),
        sa.UniqueConstraint("slug", name=op.f("uq_personas_slug")),
    )
    op.create_table(
        "state",
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("value", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("key", name=op.f("pk_state")),
    )
    op.create_table(
        "users",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("owner", sa.Boolean(), nullable=False),
        sa.Column("blocked", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_users")),
    )
    op.create_table(
        "chats",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("platform", sa.String(), nullable=False),
        sa.Column("private", sa.Boolean(), nullable=False),
        sa.Column("mode", sa.String(), nullable=False),
        sa.Column("announced_persona_id", WHOLE_NUMBER, nullable=True),
        sa.ForeignKeyConstraint(["announced_persona_id"], ["personas.id"], name=op.f("fk_chats_announced_persona_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_chats")),
    )
    op.create_table(
        "choices",
        sa.Column("scope", sa.String(), nullable=False),
        sa.Column("persona_id", WHOLE_NUMBER, nullable=False),
        sa.Column("locked", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["persona_id"], ["personas.id"], name=op.f("fk_choices_persona_id")),
        sa.PrimaryKeyConstraint("scope", name=op.f("pk_choices")),
    )
    op.create_table(
        "persona_versions",
        sa.Column("id", WHOLE_NUMBER, nullable=False),
        sa.Column("persona_id", WHOLE_NUMBER, nullable=False),
        sa.Column("number", WHOLE_NUMBER, nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("document", sa.String(), nullable=False),
        sa.Column("avatar", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(["persona_id"], ["personas.id"], name=op.f("fk_persona_versions_persona_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_persona_versions")),
    )
    op.create_index(
        op.f("ix_persona_versions_persona_id_persona_versions_number"),
        "persona_versions",
        ["persona_id", "number"],
        unique=True,
    )
    op.create_table(
        "conversations",
        sa.Column("id", WHOLE_NUMBER, nullable=False),
        sa.Column("chat_id", sa.String(), nullable=False),
        sa.Column("thread", sa.String(), nullable=False),
        sa.Column("persona_id", WHOLE_NUMBER, nullable=False),
        sa.Column("closed", sa.Boolean(), nullable=False),
        sa.Column("length", WHOLE_NUMBER, nullable=False),
        sa.ForeignKeyConstraint(["chat_id"], ["chats.id"], name=op.f("fk_conversations_chat_id"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["persona_id"], ["personas.id"], name=op.f("fk_conversations_persona_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_conversations")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        op.f("ix_conversations_chat_id_conversations_thread_conversations_persona_id"),
        "conversations",
        ["chat_id", "thread", "persona_id"],
        unique=False,
    )
    op.create_table(
        "messages",
        sa.Column("id", WHOLE_NUMBER, nullable=False),
        sa.Column("conversation_id", WHOLE_NUMBER, nullable=False),
        sa.Column("position", WHOLE_NUMBER, nullable=False),
        sa.Column("user_id", sa.String(), nullable=False),
        sa.Column("own", sa.Boolean(), nullable=False),
        sa.Column("undone", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["conversation_id"], ["conversations.id"], name=op.f("fk_messages_conversation_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name=op.f("fk_messages_user_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_messages")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        op.f("ix_messages_conversation_id_messages_position"), "messages", ["conversation_id", "position"], unique=False
    )
    op.create_index(op.f("ix_messages_created_at"), "messages", ["created_at"], unique=False)
    op.create_index(op.f("ix_messages_user_id"), "messages", ["user_id"], unique=False)
    op.create_table(
        "memories",
        sa.Column("id", WHOLE_NUMBER, nullable=False),
        sa.Column("conversation_id", WHOLE_NUMBER, nullable=False),
        sa.Column("message_id", WHOLE_NUMBER, nullable=False),
        sa.Column("replaced_by_id", WHOLE_NUMBER, nullable=True),
        sa.Column("about", sa.String(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["conversation_id"], ["conversations.id"], name=op.f("fk_memories_conversation_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["message_id"], ["messages.id"], name=op.f("fk_memories_message_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["replaced_by_id"], ["messages.id"], name=op.f("fk_memories_replaced_by_id"), ondelete="SET NULL"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_memories")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_memories_conversation_id"), "memories", ["conversation_id"], unique=False)
    op.create_index(op.f("ix_memories_message_id"), "memories", ["message_id"], unique=False)
    op.create_index(op.f("ix_memories_replaced_by_id"), "memories", ["replaced_by_id"], unique=False)
    op.create_table(
        "replies",
        sa.Column("id", WHOLE_NUMBER, nullable=False),
        sa.Column("message_id", WHOLE_NUMBER, nullable=True),
        sa.Column("prompt_id", WHOLE_NUMBER, nullable=True),
        sa.Column("chat_id", sa.String(), nullable=False),
        sa.Column("user_id", sa.String(), nullable=False),
        sa.Column("persona_version_id", WHOLE_NUMBER, nullable=False),
        sa.Column("engine", sa.String(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("timings", sa.JSON(), nullable=False),
        sa.Column("outcome", sa.String(), nullable=False),
        sa.Column("trace", sa.Text(), nullable=True),
        sa.Column("judge_version", sa.String(), nullable=True),
        sa.Column("c", WHOLE_NUMBER, nullable=True),
        sa.Column("ue", WHOLE_NUMBER, nullable=True),
        sa.Column("ue_pairs", WHOLE_NUMBER, nullable=True),
        sa.Column("contradiction", sa.Double(), nullable=True),
        sa.Column("flagged", sa.Boolean(), nullable=False),
        sa.Column("against", sa.Text(), nullable=True),
        sa.Column("against_fact", sa.Boolean(), nullable=False),
        sa.Column("second_flagged", sa.Boolean(), nullable=False),
        sa.Column("second_against", sa.Text(), nullable=True),
        sa.Column("slipped", sa.Boolean(), nullable=True),
        sa.ForeignKeyConstraint(["chat_id"], ["chats.id"], name=op.f("fk_replies_chat_id"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["message_id"], ["messages.id"], name=op.f("fk_replies_message_id"), ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(
            ["persona_version_id"], ["persona_versions.id"], name=op.f("fk_replies_persona_version_id")
        ),
        sa.ForeignKeyConstraint(["prompt_id"], ["messages.id"], name=op.f("fk_replies_prompt_id"), ondelete="SET NULL"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name=op.f("fk_replies_user_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_replies")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_replies_chat_id"), "replies", ["chat_id"], unique=False)
    op.create_index(op.f("ix_replies_created_at"), "replies", ["created_at"], unique=False)
    op.create_index(op.f("ix_replies_judge_version"), "replies", ["judge_version"], unique=False)
    op.create_index(op.f("ix_replies_message_id"), "replies", ["message_id"], unique=False)
    op.create_index(op.f("ix_replies_prompt_id"), "replies", ["prompt_id"], unique=False)
    op.create_index(op.f("ix_replies_user_id"), "replies", ["user_id"], unique=False)

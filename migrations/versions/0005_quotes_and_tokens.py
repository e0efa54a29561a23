"""Replies' tokens, each day's spending, and quoted messages, which move out of the notes on replies."""

import json

import sqlalchemy as sa
from alembic import op

from storage.cipher import Secret

revision = "0005"
down_revision = "0004"

BATCH_ROWS = 2000


def upgrade() -> None:
    whole_number = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    for name in ("prompt_tokens", "reply_tokens"):
        op.add_column("replies", sa.Column(name, whole_number, nullable=True))
    op.create_table(
        "spending",
        *(sa.Column(name, sa.String(), nullable=False) for name in ("day", "user_id")),
        sa.Column("tokens", whole_number, nullable=False),
        sa.Column("told", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("day", "user_id", name="pk_spending"),
    )
    quotes = op.create_table(
        "quotes",
        sa.Column("id", whole_number, nullable=False),
        *(sa.Column(name, whole_number, nullable=True) for name in ("inbox_id", "line")),
        *(sa.Column(name, sa.String(), nullable=False) for name in ("key", "user_id")),
        sa.Column("own", sa.Boolean(), nullable=False),
        *(sa.Column(name, Secret(), nullable=False) for name in ("author", "text")),
        sa.ForeignKeyConstraint(["line"], ["messages.id"], name="fk_quotes_line", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_quotes"),
        sqlite_autoincrement=True,
    )
    for name in ("inbox_id", "line", "key", "user_id"):
        op.create_index(f"ix_quotes_{name}", "quotes", [name])
    _move_quotes(op.get_bind(), quotes)


def _move_quotes(sql: sa.Connection, quotes: sa.Table) -> None:
    replies = sa.table("replies", sa.column("id"), sa.column("prompt_id"), sa.column("trace", Secret()))
    messages = sa.table("messages", *map(sa.column, ("id", "line", "key", "user_id")))
    notes = (
        sa.select(replies.c.id, replies.c.trace, sa.func.coalesce(messages.c.line, messages.c.id))
        .outerjoin(messages, messages.c.id == replies.c.prompt_id)
        .where(replies.c.trace.is_not(None))
        .order_by(replies.c.id)
    )
    last, moved = 0, {None}
    while rows := sql.execute(notes.where(replies.c.id > last).limit(BATCH_ROWS)).all():
        for reply, text, line in rows:
            if '"quote"' not in text or not (quote := (trace := json.loads(text)).pop("quote", None)):
                continue
            sql.execute(replies.update().where(replies.c.id == reply).values(trace=json.dumps(trace)))
            if line not in moved:
                moved.add(line)
                key, kept = quote["key"], {name: quote[name] for name in ("own", "author", "text")}
                user = sql.scalar(sa.select(messages.c.user_id).where(messages.c.key == key)) or quote["sender"]
                sql.execute(quotes.insert().values(line=line, key=key, user_id=user, **kept))
        last = rows[-1][0]

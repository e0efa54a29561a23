"""The tables. Times are seconds since the epoch. Users and chats have ids such as `telegram:123`.

A private chat has the id of its user. Whatever people wrote, or the character wrote back, is `Secret`.
"""

from typing import Any, ClassVar

from sqlalchemy import JSON, BigInteger, Double, ForeignKey, Index, Integer, MetaData, false, text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from storage.cipher import Secret

# Ids appear in buttons and stored reports, so SQLite must never hand a deleted one out again.
NEVER_REUSE_IDS = {"sqlite_autoincrement": True}
# 64 bits on both databases. SQLite counts up only a key that is spelled INTEGER.
WHOLE_NUMBER = BigInteger().with_variant(Integer(), "sqlite")
_WHILE_UNEMBEDDED: dict[str, Any] = {"sqlite_where": text("embedded = 0"), "postgresql_where": text("NOT embedded")}


class Base(DeclarativeBase):
    type_annotation_map: ClassVar[dict[Any, Any]] = {float: Double, int: WHOLE_NUMBER}
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(column_0_N_label)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )


class StateRow(Base):
    __tablename__ = "state"
    key: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[str]


class UserRow(Base):
    __tablename__ = "users"
    id: Mapped[str] = mapped_column(primary_key=True)
    owner: Mapped[bool] = mapped_column(default=False)
    blocked: Mapped[bool] = mapped_column(default=False)


class PersonaRow(Base):
    __tablename__ = "personas"
    id: Mapped[int] = mapped_column(primary_key=True)
    slug: Mapped[str] = mapped_column(unique=True)
    listed: Mapped[bool] = mapped_column(default=True)  # not so once deleted, or when only being tried out


class PersonaVersionRow(Base):
    __tablename__ = "persona_versions"
    __table_args__ = (Index(None, "persona_id", "number", unique=True),)
    id: Mapped[int] = mapped_column(primary_key=True)
    persona_id: Mapped[int] = mapped_column(ForeignKey("personas.id"))
    number: Mapped[int]
    name: Mapped[str]
    created_at: Mapped[float]
    document: Mapped[str]
    avatar: Mapped[bytes | None]


class ChatRow(Base):
    __tablename__ = "chats"
    id: Mapped[str] = mapped_column(primary_key=True)
    platform: Mapped[str]
    private: Mapped[bool]
    mode: Mapped[str] = mapped_column(default="addressed")
    # The persona that the chat knows it is talking to.
    announced_persona_id: Mapped[int | None] = mapped_column(ForeignKey("personas.id"))
    address: Mapped[str | None]  # the platform's own id for a private chat, where that is not its user's
    former_id: Mapped[str | None]  # a group's, before it became a supergroup
    follows: Mapped[bool] = mapped_column(server_default=false())  # what is not said to the bot is overheard
    role_play: Mapped[bool] = mapped_column(server_default=false())
    speaks: Mapped[bool] = mapped_column(server_default=false())  # replies come as voice messages too
    # Empty until an admin chooses.
    length: Mapped[str] = mapped_column(server_default="")
    filter: Mapped[str] = mapped_column(server_default="")
    guard: Mapped[str] = mapped_column(server_default="")
    timezone: Mapped[str] = mapped_column(server_default="")
    title: Mapped[str] = mapped_column(server_default="")  # a group's or a channel's
    server: Mapped[str] = mapped_column(server_default="")  # a channel's, once it has been heard from


class ChoiceRow(Base):
    __tablename__ = "choices"
    scope: Mapped[str] = mapped_column(primary_key=True)  # a thread, a chat, a server or "default"
    persona_id: Mapped[int] = mapped_column(ForeignKey("personas.id"))
    locked: Mapped[bool]


class CastRow(Base):
    __tablename__ = "casts"
    chat_id: Mapped[str] = mapped_column(ForeignKey("chats.id", ondelete="CASCADE"), primary_key=True)
    thread: Mapped[str] = mapped_column(primary_key=True)
    persona_id: Mapped[int] = mapped_column(ForeignKey("personas.id"), primary_key=True)
    position: Mapped[int]


class StageNoteRow(Base):
    """Who someone plays, or the author's note."""

    __tablename__ = "scene_notes"
    __table_args__ = (Index(None, "chat_id", "thread", "about"), NEVER_REUSE_IDS)
    id: Mapped[int] = mapped_column(primary_key=True)
    chat_id: Mapped[str] = mapped_column(ForeignKey("chats.id", ondelete="CASCADE"))
    thread: Mapped[str]
    about: Mapped[str]  # a user's id; empty for the author's note
    user_id: Mapped[str]  # who wrote it
    created_at: Mapped[float]
    text: Mapped[str] = mapped_column(Secret)


class BanRow(Base):
    """An admin's block, which holds in one group or server."""

    __tablename__ = "bans"
    scope: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[str] = mapped_column(primary_key=True)


class ConversationRow(Base):
    __tablename__ = "conversations"
    __table_args__ = (Index(None, "chat_id", "thread", "persona_id"), NEVER_REUSE_IDS)
    id: Mapped[int] = mapped_column(primary_key=True)
    chat_id: Mapped[str] = mapped_column(ForeignKey("chats.id", ondelete="CASCADE"))
    thread: Mapped[str]
    persona_id: Mapped[int] = mapped_column(ForeignKey("personas.id"))
    closed: Mapped[bool] = mapped_column(default=False)
    length: Mapped[int] = mapped_column(default=0)  # the next message's position


class MessageRow(Base):
    """A line is one thing said. It has a row for each character who heard it, and for each version of a reply."""

    __tablename__ = "messages"
    __table_args__ = (
        Index(None, "conversation_id", "position"),
        Index("ix_messages_unembedded", "conversation_id", "position", **_WHILE_UNEMBEDDED),
        NEVER_REUSE_IDS,
    )
    id: Mapped[int] = mapped_column(primary_key=True)
    conversation_id: Mapped[int] = mapped_column(ForeignKey("conversations.id", ondelete="CASCADE"))
    position: Mapped[int]
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id"), index=True)  # who wrote it, or whom it answers
    own: Mapped[bool]  # the character wrote it
    undone: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[float] = mapped_column(index=True)
    author: Mapped[str] = mapped_column(Secret)
    text: Mapped[str] = mapped_column(Secret)
    kind: Mapped[str] = mapped_column(server_default="")
    line: Mapped[int | None] = mapped_column(index=True)  # the id of its line's first row; None in that row
    lore: Mapped[str | None]  # marks of the entries that had fired once it was said
    # The platform's message, as the inbox names it. For a reply, only its first row has that, and its parts' handles.
    key: Mapped[str | None] = mapped_column(index=True)
    handles: Mapped[str | None]
    embedded: Mapped[bool] = mapped_column(server_default=false())  # its vectors, and its memories', are up to date
    unsought: Mapped[bool] = mapped_column(server_default=false())  # a memory of it was deleted, so no search finds it


class ReplyRow(Base):
    """How a reply was made and judged. Its figures stay when retention takes its text."""

    __tablename__ = "replies"
    __table_args__ = (NEVER_REUSE_IDS,)
    id: Mapped[int] = mapped_column(primary_key=True)
    message_id: Mapped[int | None] = mapped_column(ForeignKey("messages.id", ondelete="SET NULL"), index=True)
    prompt_id: Mapped[int | None] = mapped_column(ForeignKey("messages.id", ondelete="SET NULL"), index=True)
    chat_id: Mapped[str] = mapped_column(ForeignKey("chats.id", ondelete="CASCADE"), index=True)
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id"), index=True)
    persona_version_id: Mapped[int] = mapped_column(ForeignKey("persona_versions.id"))
    engine: Mapped[str]
    created_at: Mapped[float] = mapped_column(index=True)
    seconds: Mapped[float]
    timings: Mapped[dict[str, float]] = mapped_column(JSON)
    outcome: Mapped[str]
    uncertainty: Mapped[float | None]  # from a UA-CVAE
    # Of all its drafts. None in the replies of earlier releases.
    prompt_tokens: Mapped[int | None]
    reply_tokens: Mapped[int | None]
    trace: Mapped[str | None] = mapped_column(Secret)  # JSON: the first draft, what was recalled, and so on

    judge_version: Mapped[str | None] = mapped_column(index=True)  # None until the judge has read it
    c: Mapped[int | None]
    ue: Mapped[int | None]
    ue_pairs: Mapped[int | None]
    contradiction: Mapped[float | None]  # None after that too, if the reader lacks its language
    flagged: Mapped[bool] = mapped_column(default=False)
    against: Mapped[str | None] = mapped_column(Secret)
    against_fact: Mapped[bool] = mapped_column(default=False)
    second_flagged: Mapped[bool] = mapped_column(default=False)  # this and the next are in scores up to release 0.2
    second_against: Mapped[str | None] = mapped_column(Secret)
    slipped: Mapped[bool | None]  # an admin's verdict
    overruled: Mapped[bool | None]  # an admin's verdict on the draft that was stopped: True if it was fine
    habit: Mapped[str | None]  # the worst that it shows, such as repeating itself; found when it is scored
    reaction: Mapped[str | None]  # what its reader did about it: retried, undone or reset


class QuoteRow(Base):
    """What a message replies to. It is kept here alone, where its own writer's deletion and /forget reach it."""

    __tablename__ = "quotes"
    __table_args__ = (NEVER_REUSE_IDS,)
    id: Mapped[int] = mapped_column(primary_key=True)
    # The message that replies: in the inbox while it waits, and then in the history.
    inbox_id: Mapped[int | None] = mapped_column(index=True)
    line: Mapped[int | None] = mapped_column(ForeignKey("messages.id", ondelete="CASCADE"), index=True)
    key: Mapped[str] = mapped_column(index=True)  # the platform's message that is quoted
    user_id: Mapped[str] = mapped_column(index=True)  # who wrote that, or whom it answered
    own: Mapped[bool]  # the bot wrote it
    author: Mapped[str] = mapped_column(Secret)
    text: Mapped[str] = mapped_column(Secret)


class SpendingRow(Base):
    """The tokens that count against a day's cap."""

    __tablename__ = "spending"
    day: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[str] = mapped_column(primary_key=True)  # empty for everyone together
    tokens: Mapped[int] = mapped_column(default=0)
    told: Mapped[bool] = mapped_column(default=False)  # that a cap is reached: this user, or for everyone the owners


class MemoryRow(Base):
    __tablename__ = "memories"
    __table_args__ = (NEVER_REUSE_IDS,)
    id: Mapped[int] = mapped_column(primary_key=True)
    conversation_id: Mapped[int] = mapped_column(ForeignKey("conversations.id", ondelete="CASCADE"), index=True)
    message_id: Mapped[int] = mapped_column(ForeignKey("messages.id", ondelete="CASCADE"), index=True)
    # Kept, so that undoing a correction brings the earlier memory back. A version that is not chosen replaces its own.
    replaced_by_id: Mapped[int | None] = mapped_column(ForeignKey("messages.id", ondelete="SET NULL"), index=True)
    about: Mapped[str]  # a user's id; empty for the character
    name: Mapped[str] = mapped_column(Secret)
    text: Mapped[str] = mapped_column(Secret)


class VectorRow(Base):
    """What a message, or one of its memories, means. The search index is built from these."""

    __tablename__ = "vectors"
    __table_args__ = (Index(None, "conversation_id", "id"), NEVER_REUSE_IDS)
    id: Mapped[int] = mapped_column(primary_key=True)
    conversation_id: Mapped[int]
    message_id: Mapped[int] = mapped_column(ForeignKey("messages.id", ondelete="CASCADE"), index=True)
    memory_id: Mapped[int | None] = mapped_column(ForeignKey("memories.id", ondelete="CASCADE"), index=True)
    vector: Mapped[str] = mapped_column(Secret)


class SummaryRow(Base):
    """Of what has left a conversation's history. It goes whenever a message that it covers changes or goes."""

    __tablename__ = "summaries"
    __table_args__ = (NEVER_REUSE_IDS,)
    id: Mapped[int] = mapped_column(primary_key=True)
    conversation_id: Mapped[int] = mapped_column(ForeignKey("conversations.id", ondelete="CASCADE"), unique=True)
    until: Mapped[int]  # the first position that it does not cover
    created_at: Mapped[float]  # that of the oldest message that it covers
    text: Mapped[str] = mapped_column(Secret)


class PinRow(Base):
    """What someone has asked a character to remember."""

    __tablename__ = "pins"
    __table_args__ = (NEVER_REUSE_IDS,)
    id: Mapped[int] = mapped_column(primary_key=True)
    user_id: Mapped[str] = mapped_column(index=True)
    persona_id: Mapped[int] = mapped_column(ForeignKey("personas.id"))
    chat_id: Mapped[str | None] = mapped_column(ForeignKey("chats.id", ondelete="CASCADE"), index=True)  # or everywhere
    thread: Mapped[str]
    created_at: Mapped[float]
    name: Mapped[str] = mapped_column(Secret)
    text: Mapped[str] = mapped_column(Secret)


class InboxRow(Base):
    __tablename__ = "inbox"
    __table_args__ = (Index(None, "state", "chat_id"), NEVER_REUSE_IDS)
    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(unique=True)  # the same each time that a platform delivers the message
    chat_id: Mapped[str]
    user_id: Mapped[str] = mapped_column(index=True)
    state: Mapped[str]
    received_at: Mapped[float]
    message_id: Mapped[int | None]  # set once it is in the history
    attempts: Mapped[int] = mapped_column(server_default="0")  # how often its turn was begun; a hang counts as several
    payload: Mapped[str | None] = mapped_column(Secret)  # dropped once it is settled
    thread: Mapped[str] = mapped_column(server_default="")
    plain: Mapped[bool] = mapped_column(server_default=false())  # it was answered out of character


class OutboxRow(Base):
    """Deleted once it is delivered."""

    __tablename__ = "outbox"
    __table_args__ = (NEVER_REUSE_IDS,)
    id: Mapped[int] = mapped_column(primary_key=True)
    chat_id: Mapped[str] = mapped_column(index=True)
    user_id: Mapped[str | None]  # whom it answers; None if it may quote anyone
    created_at: Mapped[float]
    payload: Mapped[str] = mapped_column(Secret)

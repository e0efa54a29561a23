"""The chats and people that the bot knows, as an owner looks through them."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Select, func, select

from storage.tables import ChatRow, ConversationRow, MessageRow, ReplyRow, UserRow

RECENT_REPLIES = 2000  # those whom a chat's latest replies answered are its people


@dataclass(frozen=True)
class KnownChat:
    id: str
    private: bool
    title: str
    server: str
    last_reply_at: float | None


@dataclass(frozen=True)
class Person:
    id: str
    name: str
    replies: int
    blocked: bool


_LAST_REPLY = select(ReplyRow.created_at).where(ReplyRow.chat_id == ChatRow.id).order_by(ReplyRow.id.desc()).limit(1)
_AT = _LAST_REPLY.scalar_subquery().label("at")
_CHATS: Select[*tuple[Any, ...]] = select(ChatRow.id, ChatRow.private, ChatRow.title, ChatRow.server, _AT)


@dataclass(frozen=True)
class Directory:
    sql: Connection

    def chat(self, chat: str) -> KnownChat | None:
        row = self.sql.execute(_CHATS.where(ChatRow.id == chat)).first()
        return KnownChat(*row) if row else None

    def chats(self, search: str, skip: int, limit: int, *, private_too: bool) -> list[KnownChat]:
        """The latest to get a reply come first."""
        found = ChatRow.title.icontains(search, autoescape=True) | ChatRow.id.icontains(search, autoescape=True)
        query = _CHATS.where(found, *([] if private_too else [~ChatRow.private]))
        rows = self.sql.execute(query.order_by(_AT.desc().nulls_last(), ChatRow.id).offset(skip).limit(limit))
        return [KnownChat(*row) for row in rows]

    def private_chats(self) -> int:
        return self.sql.execute(select(func.count()).select_from(ChatRow).where(ChatRow.private)).scalar_one()

    def group_titles(self) -> dict[str, str]:
        return {
            chat: title for chat, title in self.sql.execute(select(ChatRow.id, ChatRow.title).filter_by(private=False))
        }

    def channels_of(self, server: str) -> list[str]:
        return list(self.sql.scalars(select(ChatRow.id).filter_by(server=server)))

    def threads(self, chat: str, limit: int) -> list[str]:
        """Those of its newest open conversations."""
        query = select(ConversationRow.thread).filter_by(chat_id=chat, closed=False)
        return list(self.sql.scalars(query.order_by(ConversationRow.id.desc()).limit(limit)))

    def people(self, chat: str, limit: int) -> list[Person]:
        latest = select(ReplyRow.user_id, ReplyRow.prompt_id).filter_by(chat_id=chat).order_by(ReplyRow.id.desc())
        recent = latest.limit(RECENT_REPLIES).subquery()
        counted = select(recent.c.user_id, func.max(recent.c.prompt_id).label("last"), func.count().label("replies"))
        each = counted.group_by(recent.c.user_id).subquery()
        query = (
            select(each.c.user_id, MessageRow.author, each.c.replies, UserRow.blocked)
            .join(UserRow, UserRow.id == each.c.user_id)
            .outerjoin(MessageRow, MessageRow.id == each.c.last)
        )
        rows = self.sql.execute(query.order_by(each.c.replies.desc(), each.c.user_id).limit(limit))
        return [Person(user, name or "", replies, blocked) for user, name, replies, blocked in rows]

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, bindparam, delete, insert, select

from storage.repositories.upsert import upsert
from storage.tables import BanRow, UserRow

_USER = select(UserRow).filter_by(id=bindparam("user"))
_BAN = select(BanRow.scope).filter_by(scope=bindparam("scope"), user_id=bindparam("user"))


@dataclass(frozen=True)
class Standing:
    known: bool = False
    owner: bool = False
    blocked: bool = False


@dataclass(frozen=True)
class Users:
    sql: Connection

    def standing(self, user: str) -> Standing:
        return Standing(True, row.owner, row.blocked) if (row := self._row(user)) else Standing()

    def ensure(self, user: str) -> None:
        if not self._row(user):
            self.sql.execute(insert(UserRow), {"id": user})

    def owners(self) -> set[str]:
        return set(self.sql.scalars(select(UserRow.id).where(UserRow.owner)))

    def set_owner(self, user: str, owner: bool) -> None:
        upsert(self.sql, UserRow, {"id": user}, owner=owner)

    def blocked(self) -> list[str]:
        return list(self.sql.scalars(select(UserRow.id).where(UserRow.blocked).order_by(UserRow.id)))

    def set_blocked(self, user: str, blocked: bool) -> None:
        upsert(self.sql, UserRow, {"id": user}, blocked=blocked)

    def banned_in(self, scope: str) -> list[str]:
        return list(self.sql.scalars(select(BanRow.user_id).filter_by(scope=scope).order_by(BanRow.user_id)))

    def is_banned(self, user: str, scope: str) -> bool:
        return self.sql.scalar(_BAN, {"scope": scope, "user": user}) is not None

    def set_banned(self, user: str, scope: str, banned: bool) -> None:
        self.sql.execute(delete(BanRow).filter_by(scope=scope, user_id=user))
        if banned:
            self.sql.execute(insert(BanRow).values(scope=scope, user_id=user))

    def _row(self, user: str) -> Any:
        return self.sql.execute(_USER, {"user": user}).first()

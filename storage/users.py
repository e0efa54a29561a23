from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from storage.models import UserRow


@dataclass(frozen=True)
class Users:
    session: Session

    def ensure(self, user: str) -> None:
        if not self.session.get(UserRow, user):
            self.session.add(UserRow(id=user))
            self.session.flush()

    def owners(self) -> set[str]:
        return set(self.session.scalars(select(UserRow.id).where(UserRow.owner)))

    def is_owner(self, user: str) -> bool:
        return bool(self.session.scalar(select(UserRow.owner).where(UserRow.id == user)))

    def make_owner(self, user: str) -> None:
        self.session.merge(UserRow(id=user, owner=True))

    def is_blocked(self, user: str) -> bool:
        return bool(self.session.scalar(select(UserRow.blocked).where(UserRow.id == user)))

    def blocked(self) -> list[str]:
        return list(self.session.scalars(select(UserRow.id).where(UserRow.blocked).order_by(UserRow.id)))

    def set_blocked(self, user: str, blocked: bool) -> None:
        self.session.merge(UserRow(id=user, blocked=blocked))

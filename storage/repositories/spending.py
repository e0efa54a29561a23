"""Each day's tokens on model servers, by user and for everyone."""

from dataclasses import dataclass

from sqlalchemy import Connection, delete, select

from storage.repositories.upsert import upsert
from storage.tables import SpendingRow

EVERYONE = ""  # in place of a user


@dataclass(frozen=True)
class Spending:
    sql: Connection

    def tokens(self, day: str, user: str) -> int:
        return self.sql.scalar(select(SpendingRow.tokens).filter_by(day=day, user_id=user)) or 0

    def add(self, day: str, user: str, tokens: int) -> None:
        upsert(self.sql, SpendingRow, {"day": day, "user_id": user}, tokens=self.tokens(day, user) + tokens)

    def mark_told(self, day: str, user: str) -> bool:
        """False if they were told already."""
        if self.sql.scalar(select(SpendingRow.told).filter_by(day=day, user_id=user)):
            return False
        upsert(self.sql, SpendingRow, {"day": day, "user_id": user}, told=True)
        return True

    def drop_before(self, day: str) -> None:
        self.sql.execute(delete(SpendingRow).where(SpendingRow.day < day))

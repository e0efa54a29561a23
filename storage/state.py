from dataclasses import dataclass

from sqlalchemy.orm import Session

from storage.models import StateRow


@dataclass(frozen=True)
class State:
    """Single values that must survive a restart."""

    session: Session

    def get(self, key: str) -> str | None:
        row = self.session.get(StateRow, key)
        return row.value if row else None

    def set(self, key: str, value: str) -> None:
        self.session.merge(StateRow(key=key, value=value))

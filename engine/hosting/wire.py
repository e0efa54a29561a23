"""The engine's methods as JSON: a POST to `/METHOD` holds the arguments as a list, and gets the result.

`/stream` answers in lines: the reply so far, as often as it grows, and what each draft took; then the reply or a
refusal.
"""

import hashlib
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter

from engine.api import Character, Reply, ReplyRequest, Score, ScoreRequest, Turn, Usage, Written
from engine.errors import BusyError, DeclinedError, EngineError, SilenceError

BUSY, REFUSED = 429, 422  # statuses whose text is the error; any other is worth another try
SILENT, DECLINED = 424, 451
_ERRORS: dict[int, type[EngineError]] = {BUSY: BusyError, SILENT: SilenceError, DECLINED: DeclinedError}
UNAUTHORIZED = 401
WRONG_PASSWORD = "The engine server wants another password. Give both sides the same STAYTRUE_ENGINE__PASSWORD."


def authorization(password: str) -> str:
    """The header's value. A digest has only characters that a header can hold."""
    return f"Bearer {hashlib.sha256(password.encode()).hexdigest()}"


@dataclass(frozen=True)
class Refusal:
    status: int
    cause: str

    @classmethod
    def of(cls, error: EngineError) -> "Refusal":
        return cls(next((status for status, kind in _ERRORS.items() if type(error) is kind), REFUSED), str(error))

    def error(self) -> EngineError:
        return _ERRORS.get(self.status, EngineError)(self.cause)


@dataclass(frozen=True)
class Method:
    arguments: TypeAdapter[Any]
    result: TypeAdapter[Any]


METHODS = {
    "load": Method(TypeAdapter(tuple[str]), TypeAdapter(str)),
    "prepare": Method(TypeAdapter(tuple[str, Character, str]), TypeAdapter(None)),
    "stream": Method(TypeAdapter(tuple[ReplyRequest]), TypeAdapter(str | Usage | Reply | Refusal)),
    "anticipate": Method(TypeAdapter(tuple[ReplyRequest]), TypeAdapter(None)),
    "concern": Method(TypeAdapter(tuple[str, list[list[str]]]), TypeAdapter(list[float])),
    "embed": Method(TypeAdapter(tuple[list[str], bool]), TypeAdapter(list[str])),
    "summarise": Method(TypeAdapter(tuple[str, str, list[Turn]]), TypeAdapter(Written)),
    "describe": Method(TypeAdapter(tuple[str, str]), TypeAdapter(Written)),
    "read_facts": Method(TypeAdapter(tuple[str, Character]), TypeAdapter(tuple[str, ...])),
    "score": Method(TypeAdapter(tuple[list[ScoreRequest]]), TypeAdapter(list[Score | None])),
    "judge_version": Method(TypeAdapter(tuple[()]), TypeAdapter(str)),
    "forget": Method(TypeAdapter(tuple[list[int]] | tuple[()]), TypeAdapter(None)),
}

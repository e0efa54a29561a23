"""The engine's methods as JSON: a POST to `/METHOD` holds the arguments as a list, and gets the result.

`/stream` answers in lines: the reply so far, as often as it grows, and then the reply or a refusal.
"""

from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter

from engine.api import Character, Reply, ReplyRequest, Score, ScoreRequest
from engine.errors import BusyError, EngineError

BUSY, REFUSED = 429, 422  # statuses whose text is the error; any other is worth another try


@dataclass(frozen=True)
class Refusal:
    status: int
    cause: str

    def error(self) -> EngineError:
        return (BusyError if self.status == BUSY else EngineError)(self.cause)


@dataclass(frozen=True)
class Method:
    arguments: TypeAdapter[Any]
    result: TypeAdapter[Any]


METHODS = {
    "load": Method(TypeAdapter(tuple[str]), TypeAdapter(str)),
    "prepare": Method(TypeAdapter(tuple[str, Character, str]), TypeAdapter(None)),
    "stream": Method(TypeAdapter(tuple[ReplyRequest]), TypeAdapter(str | Reply | Refusal)),
    "reply": Method(TypeAdapter(tuple[ReplyRequest]), TypeAdapter(Reply)),
    "anticipate": Method(TypeAdapter(tuple[ReplyRequest]), TypeAdapter(None)),
    "concern": Method(TypeAdapter(tuple[str, list[list[str]]]), TypeAdapter(list[float])),
    "read_facts": Method(TypeAdapter(tuple[str, Character]), TypeAdapter(tuple[str, ...])),
    "score": Method(TypeAdapter(tuple[list[ScoreRequest]]), TypeAdapter(list[Score | None])),
    "judge_version": Method(TypeAdapter(tuple[()]), TypeAdapter(str)),
    "forget": Method(TypeAdapter(tuple[list[int]] | tuple[()]), TypeAdapter(None)),
}

"""SillyTavern's chat files: JSON Lines, with a header and then a message to a line."""

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from dateutil import parser

from bot.config.textfiles import decode
from bot.errors import UserError

MAX_FILE_BYTES, MAX_MESSAGES, MAX_MESSAGE_CHARACTERS = 200 * 2**20, 200_000, 100_000
MAX_DATE_CHARACTERS, NAME_CHARACTERS = 64, 64
EARLIEST = datetime(2000, 1, 1).timestamp()
# As in "2024-6-5 @14h 56m 50s 682ms".
_HUMANISED = re.compile(r"(\d{4})-(\d\d?)-(\d\d?) ?@(\d\d?)h ?(\d\d?)m ?(\d\d?)s")
_LOOKS_LIKE_ONE = re.compile(rb'\A\W*\{[^\n]*"(?:chat_metadata|is_user)"\s*:')


@dataclass(frozen=True)
class Logged:
    at: float
    own: bool
    author: str
    text: str


@dataclass(frozen=True)
class ChatLog:
    messages: list[Logged]
    hidden: int  # those that SillyTavern keeps from the model too

    @property
    def key(self) -> str:
        """The same for the same chat, however its file was saved."""
        return hashlib.sha256(repr([(one.own, one.text) for one in self.messages]).encode()).hexdigest()[:32]


def is_chat_log(data: bytes) -> bool:
    return bool(_LOOKS_LIKE_ONE.match(data[:100_000]))


def read_chat_log(name: str, data: bytes, zone: ZoneInfo, now: float) -> ChatLog:
    """A message with no date that can be read takes that of the one before it. Dates with no zone are in `zone`."""
    lines = re.split(r"\r\n?|\n", decode(data, name))
    if len(lines) > 2 * MAX_MESSAGES:
        raise UserError(f"{name} has more than {MAX_MESSAGES:,} messages. Split it.")
    rows = [_row(line, f"{name}, line {number},") for number, line in enumerate(lines, start=1) if line.strip()]
    dates = [_date(row.get("send_date") or row.get("create_date"), zone, now) for row in rows]
    at, messages, hidden = next(filter(None, dates), now), [], 0
    for row, date in zip(rows, dates, strict=True):
        at, text = date or at, _text(row.get("mes"))
        if text and row.get("is_system") is True:
            hidden += 1
        elif text:
            author = " ".join(_text(row.get("name")).split())[:NAME_CHARACTERS]
            messages.append(Logged(at, not row["is_user"], author, text))
    if not messages:
        raise UserError(f"{name} holds no messages. Export the chat from SillyTavern as JSONL.")
    return ChatLog(messages, hidden)


def _row(line: str, where: str) -> dict[str, Any]:
    try:
        row = json.loads(line, strict=False)
    except (ValueError, RecursionError):
        row = None
    if not isinstance(row, dict):
        raise UserError(f"{where} is cut off, or is no JSON object. Export the chat from SillyTavern as JSONL.")
    if "mes" not in row and row.keys().isdisjoint({"chat_metadata", "user_name", "character_name"}):
        raise UserError(f'{where} has no "mes", so it is no message of a SillyTavern chat.')
    if "mes" in row and not (isinstance(row["mes"], str | None) and isinstance(row.get("is_user"), bool)):
        raise UserError(f'{where} needs text for "mes", and true or false for "is_user".')
    if len(row.get("mes") or "") > MAX_MESSAGE_CHARACTERS:
        raise UserError(f"{where} has a message of more than {MAX_MESSAGE_CHARACTERS:,} characters. Shorten it.")
    return row


def _text(value: Any) -> str:
    return value.encode(errors="replace").decode().strip() if isinstance(value, str) else ""


def _date(value: Any, zone: ZoneInfo, now: float) -> float | None:
    """SillyTavern has written milliseconds, ISO dates, dates in English, and a form of its own."""
    text, at = str(value or "")[:MAX_DATE_CHARACTERS], 0.0
    with suppress(ValueError, OverflowError):
        if text.isdecimal():
            at = int(text) / 1000
        elif text:
            moment = parser.parse(_HUMANISED.sub(r"\1-\2-\3 \4:\5:\6|", text).partition("|")[0])
            at = (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()
    return min(at, now) if at >= EARLIEST else None

import json
from datetime import datetime
from zoneinfo import ZoneInfo

from bot.reports.model import NOT_KEPT, Excerpt
from storage.repositories.figures import ScoredTurn

EXCERPT_CHARACTERS = 600


def where_of(exchange: ScoredTurn) -> str:
    return "a private chat" if exchange.is_private else exchange.title or exchange.chat_id


def excerpt_of(exchange: ScoredTurn, zone: ZoneInfo, *, caught: bool | None = None) -> Excerpt:
    """`caught` says whether its draft or its reply went against something, and is None if that is not the point."""
    trace = json.loads(exchange.trace or "{}")
    if not caught:
        trace = {"conflict": trace["conflict"]} if trace.get("outcome") == "watched" else {}
    against = trace.get("conflict") or exchange.against or exchange.second_against or NOT_KEPT
    return Excerpt(
        user=exchange.user_id,
        time=f"{datetime.fromtimestamp(exchange.created_at, zone):%H:%M}",
        persona=exchange.persona,
        message=exchange.message[:EXCERPT_CHARACTERS],
        reply=exchange.reply[:EXCERPT_CHARACTERS],
        against="" if caught is None else against,
        first_draft=trace.get("first_draft"),
        chat=exchange.chat_id,
        where=where_of(exchange),
        person="" if exchange.is_private else exchange.author,
    )

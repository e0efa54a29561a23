"""A small model that goes on too long loses the thread, so its reply ends with the sentence that reaches a budget."""

import re

from engine.api import ReplyRequest
from engine.reply.said import LEADS_UP
from engine.text import closed, is_laid_out, without_actions

ENOUGH_WORDS = {"short": 10, "medium": 42, "acted": 70, "long": 160}
WORDY_WORDS = 15
# A message that is only a reaction gets one line.
_REACTION = re.compile(
    r"\W*(?:(?:lo+l|lmf?ao|rofl|xd|a?(?:h[ae])+h?|ok(?:ay)?|k+"
    r"|cool|nice|wow|oh+|ah+|hm+|true|fair|same|ty|thx|thanks)\b\W*){0,4}",
    re.IGNORECASE,
)
_ASKS_FOR_A_PIECE = re.compile(
    r"\b(?:poem|haiku|limerick|sonnet|verse|song|lullaby|story|tale|recipe|explain|longer|paragraphs?|list|steps|tips)\b",
    re.IGNORECASE,
)


def is_enough(reply: str, request: ReplyRequest) -> bool:
    """Never for a piece that was asked for, a list, a table or code. An action alone is no answer, and may run on."""
    if _ASKS_FOR_A_PIECE.search(request.history[-1].text) or is_laid_out(reply) or LEADS_UP.search(reply):
        return False
    enough = _enough_words(request) + (0 if without_actions(closed(reply)) else ENOUGH_WORDS["medium"])
    return len(reply.split()) >= max(enough, ENOUGH_WORDS["medium"] if request.begun else 0)


def _enough_words(request: ReplyRequest) -> int:
    message, character = request.history[-1].text, request.character
    if length := request.length or character.reply_length:
        return ENOUGH_WORDS[length]
    if character.prose.role_play and (not set(message).isdisjoint('*"“') or len(message.split()) > WORDY_WORDS):
        return ENOUGH_WORDS["acted"]
    return ENOUGH_WORDS["short" if _REACTION.fullmatch(message.strip()) and "?" not in message else "medium"]

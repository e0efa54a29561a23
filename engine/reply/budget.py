"""A small model that goes on too long loses the thread, so its reply ends with the sentence that reaches a budget."""

from engine.api import ReplyRequest
from engine.checks.check import Heard
from engine.reply.said import LEADS_UP
from engine.text import closed, is_laid_out, without_actions

ENOUGH_WORDS = {"short": 10, "medium": 42, "acted": 70, "long": 160}
WORDY_WORDS = 15
REACTION_LETTERS = 6  # a message that is no longer, such as "lol ok", gets one line


def is_enough(reply: str, heard: Heard) -> bool:
    """Never for a piece that was asked for, a list, a table or code. An action alone may run on."""
    request = heard.request
    if heard.has("asks_for_length") or is_laid_out(reply) or LEADS_UP.search(reply):
        return False
    enough = _enough_words(request) + (0 if without_actions(closed(reply)) else ENOUGH_WORDS["medium"])
    return len(reply.split()) >= max(enough, ENOUGH_WORDS["medium"] if request.begun else 0)


def _enough_words(request: ReplyRequest) -> int:
    message, character = request.history[-1].text, request.character
    if length := request.length or character.reply_length:
        return ENOUGH_WORDS[length]
    if character.prose.role_play and (not set(message).isdisjoint('*"“') or len(message.split()) > WORDY_WORDS):
        return ENOUGH_WORDS["acted"]
    is_a_reaction = len("".join(filter(str.isalpha, message)).encode()) <= REACTION_LETTERS and "?" not in message
    return ENOUGH_WORDS["short" if is_a_reaction else "medium"]

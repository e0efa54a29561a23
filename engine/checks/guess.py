"""Asked about someone's own life, a small model makes an answer up sooner than say that it was never told.

Warned of that in every such prompt, it also disowns things that it was told. So the warning is kept for an answer that
shares no word with anything that people have said.
"""

from collections.abc import Sequence

from engine.api import ReplyRequest
from engine.checks.check import Fault, Heard, Passage
from engine.text import without_actions, words
from engine.wording import common_key_words, key_words

# Words that give no answer.
FRAMING = """yes no oh ah hmm well course sure think know remember recall forget how ever say said tell told mention
    you're you've it's that's go went get got always"""


def guess(passage: Passage, said: Sequence[Passage], heard: Heard) -> Fault | None:
    request = heard.request
    if not heard.has("asks_of_people") or heard.has("of_others") or heard.has("asks_of_itself") or request.begun:
        return None
    if any(_answer_in(one, said[:place], heard) for place, one in enumerate(said)):
        return None
    answer = _answer_in(passage, said, heard)
    return Fault("guessed", once=True) if answer and answer.isdisjoint(_told(request)) else None


def _answer_in(passage: Passage, said: Sequence[Passage], heard: Heard) -> set[str]:
    """Its key words. "I have not forgotten" is no answer, but "I drive a Fiat" is one, about the wrong person."""
    spoken, message = without_actions(passage.sentence), heard.request.history[-1]
    if any(word.partition("'")[0] == "i" for word in words(spoken)):
        reading = heard.reading_of(passage, said)
        if not (reading and "lasting" in reading.kinds):
            return set()
    return key_words(spoken) - key_words(f"{message.author} {message.text}") - common_key_words(FRAMING)


def _told(request: ReplyRequest) -> set[str]:
    turns = (*request.history, *(one.turn for one in request.found))
    lines = [turn.text for turn in turns if not turn.own] + [pin.text for pin in request.pins]
    return key_words(" ".join([*lines, request.plays, request.authors_note, request.summary]))

"""Chooses which of the lines that a search found reach the prompt, and says who said each and when."""

import re
from collections.abc import Collection
from dataclasses import replace

from engine.api import Found, ReplyRequest
from engine.reader.heads import Kind
from engine.reader.search_embedder import SearchEmbedder
from engine.scene import ASKER
from engine.text import as_name, sentences, words

# When a message asks, this many lines are shown however far they seem: the model reads better than the search does.
# A small model gets half as many, since it runs where every line is a second's wait.
PEOPLES_LINES, OWN_LINES = 12, 8
# Otherwise a line must have left the history, and stand out this far, in standard deviations.
UNASKED_RELEVANCE, UNASKED_LINES = 11.0, 2
RECENT_TURNS = 12  # the model finds these by itself, though a small one is helped by their memories
BARE_ANSWER_WORDS = 10
QUOTED_WORDS, QUESTION_WORDS, READ_SENTENCES = 50, 20, 32


def recollections(
    request: ReplyRequest, asks: Collection[Kind], embedder: SearchEmbedder, *, small: bool
) -> tuple[str, ...]:
    """Oldest first. `asks` is what the reader made of the message."""
    recent = {turn.text for turn in request.history[-RECENT_TURNS:]}
    request = replace(
        request, found=tuple(one for one in request.found if one.is_memory or one.turn.text not in recent)
    )
    theirs = _of_those_meant(request, asks)
    own = [one for one in request.found if one.turn.own]
    if "asks_of_people" in asks or "asks_of_itself" in asks:
        chosen = theirs[: PEOPLES_LINES // (1 + small) if "asks_of_people" in asks else 1]
        chosen += own[: OWN_LINES // (1 + small) if "asks_of_itself" in asks else 0]
    else:
        chosen = [one for one in request.found if one in (*theirs, *own) and one.relevance >= UNASKED_RELEVANCE]
        chosen = [one for one in chosen if not any(one.turn.text in turn.text for turn in request.history)]
        chosen = chosen[:UNASKED_LINES]
    return tuple(_note(one, request, embedder) for one in sorted(chosen, key=lambda one: one.position))


def _of_those_meant(request: ReplyRequest, asks: Collection[Kind]) -> list[Found]:
    """The people whom the message names; or anyone, if it asks about others; or else the asker."""
    people, said = [one for one in request.found if not one.turn.own], set(words(request.history[-1].text))
    said |= {word.removesuffix("s").removesuffix("'") for word in said}
    if request.group and "of_others" in asks:
        return [one for one in people if not said.isdisjoint(words(one.turn.author)[:1])] or people
    return [one for one in people if _is_askers(one, request)]


def _is_askers(found: Found, request: ReplyRequest) -> bool:
    """By id, since another may have the same name."""
    return found.turn.user == request.history[-1].user


def _note(found: Found, request: ReplyRequest, embedder: SearchEmbedder) -> str:
    text = _quoted(_nearest_stretch(found.turn.text, request.history[-1].text, embedder), QUOTED_WORDS)
    # An answer such as "A nurse gave it to me" or "Kiwi" means something only beside its question.
    question = next((one for one in reversed(sentences(found.before)) if found.turn.own or "?" in one), "")
    is_bare = not found.is_memory and (found.turn.own or len(found.turn.text.split()) <= BARE_ANSWER_WORDS)
    after = f", after {_quoted(question, QUESTION_WORDS)}" if question and is_bare else ""
    who = "You" if found.turn.own else ASKER if _is_askers(found, request) else as_name(found.turn.author)
    return f"{who} said {found.age}{after}: {text}"


def _nearest_stretch(text: str, message: str, embedder: SearchEmbedder) -> str:
    if len(text.split()) <= QUOTED_WORDS:
        return text
    parts = sentences(text)[:READ_SENTENCES]
    vectors = embedder.embed([message, *parts])
    best = int((vectors[1:] @ vectors[0]).argmax())
    has_room = best and len(f"{parts[best - 1]} {parts[best]}".split()) <= QUOTED_WORDS
    return " ".join(parts[best - bool(has_room) :])


def _quoted(text: str, count: int) -> str:
    return '"' + " ".join(re.sub('["“”]', "'", text).split()[:count]) + '"'

"""The notes on how a reply came about, and those in words."""

from typing import Any

from bot.config.settings import Settings
from engine.api import Reply, ReplyRequest

OUTCOMES = {
    "unchecked": "The reply was not checked against the facts: the guard is off, or cannot read this language.",
    "clean": "No sentence went against the facts.",
    "repaired": "The reply was repaired.",
    "watched": "It was sent all the same, since the guard only watches here.",
    "last_resort": "No draft passed the check, so the reply opens with the fact itself.",  # in stored notes
}
CHANGES = {
    "conflict": "A sentence went against the character, and the reply was written anew from there.",
    "borrowed": "A sentence took on someone else's fact, and was written anew.",
    "guessed": "A sentence seemed to guess at something about you, and was written anew.",
    "filter": "The word filter stopped a sentence, and it was written anew. Admins set that with /filter.",
    "assistant": "A sentence spoke as an AI assistant, and was written anew.",
    "repeat": "A sentence had been said before, and was written anew.",
    "narrated": "A sentence mixed up who was speaking, and was written anew.",
    "strayed": "The model went on with a line for someone else. That, and what followed it, was left out.",
    "silence": "A draft had nothing to send, and another was written.",
    "thoughts": "The model's thoughts were left out.",
    "debris": "A name label, or a piece of the prompt or its template, was left out.",
    "tidied": "Its punctuation, markup or unfinished end was tidied, as for any small model.",
    "length": "It was ended at a small model's word budget. /continue goes on, and admins can set /length.",
    "cut_off": "The model ran out of room, and any unfinished sentence was left out. /continue goes on.",
}


def trace_of(reply: Reply, request: ReplyRequest, settings: Settings) -> dict[str, Any]:
    trace = {key: getattr(reply, key) for key in ("first_draft", "conflict", "denied", "recalled", "confidence")}
    engine = settings.engines.get(reply.stand_in or request.engine)
    outside = bool(engine and engine.kind == "openai")
    return trace | {"struck": reply.changes, "outcome": reply.outcome, "attempt": request.attempt, "outside": outside}


def explained(trace: dict[str, Any]) -> list[str]:
    recalled = trace["recalled"]
    lines = ["Recalled:", *(f"- {fact}" for fact in recalled)] if recalled else ["Nothing was recalled."]
    if trace["denied"]:
        lines.append(f"Your message seemed to go against this: {trace['denied']}")
    if trace.get("outside"):
        lines.append("A model server wrote this reply, so S1 had no part in it.")
    elif trace["confidence"] is None:
        lines.append("S1 had no other world to weigh this reply against.")
    else:
        lines.append(f"S1's listener was {trace['confidence']:.0%} sure that this sounds like the character.")
    lines += [CHANGES[why] for why in dict.fromkeys(trace.get("struck", ()))]
    if trace["conflict"]:
        lines.append(f"The first draft went against this: {trace['conflict']}")
    return [*lines, OUTCOMES[trace["outcome"]]]

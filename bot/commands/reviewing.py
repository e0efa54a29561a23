"""Admins' verdicts on the judge, one reply at a time, and what they do about a slip."""

import json
import re
from typing import cast

from bot.actions import reviewing
from bot.commands.command import Answer, Call, Command, in_transaction
from bot.commands.reporting import is_private
from bot.errors import UserError
from bot.menu import Option, Role
from bot.messages import Button, Outgoing
from bot.reports.excerpts import where_of
from storage.repositories.figures import ScoredTurn
from storage.repositories.personas import PersonaVersion
from storage.store import Store

QUOTED_CHARACTERS = 600
LEFT_OUT = " Private chats are left out, unless you set quote_private_chats under [reports] in config.toml."
NEXT = Button("Next", "/review")
_TYPED = re.compile(
    rf"(\d{{1,18}}) ({'|'.join(reviewing.VERDICTS)}|delete|drop|fact|add)(?:(?<=add)\s+(.+))?",
    re.IGNORECASE | re.DOTALL,
)


@in_transaction
def review(store: Store, call: Call) -> Answer:
    if call.args and not (typed := _TYPED.fullmatch(call.args)):
        raise UserError(f"{reviewing.NO_SUCH_REPLY} Send /review for the next one.")
    if call.args and typed and (answer := _act_on(store, call, int(typed[1]), typed[2].lower(), typed[3] or "")):
        return answer
    waiting = reviewing.queue(store, call.actor, call.settings, 1)
    if waiting.stopped and not waiting.flagged:
        return _ask_about_draft(call, waiting.stopped[0])
    sample = reviewing.sample_due(store, call.actor, call.settings, is_last=not waiting.flagged)
    if exchange := sample or next(iter(waiting.flagged), None):
        return _ask_about_reply(call, exchange)
    text = f"{'Noted. ' if call.args else ''}Nothing is left to review.{LEFT_OUT * waiting.hides_private}"
    return Answer(text, private=is_private(call))


def _act_on(store: Store, call: Call, reply: int, action: str, fact: str) -> Answer | None:
    """None if there is nothing to mend, so that the next reply is due."""
    if action == "add":
        how = f"Send the fact as the character would say it, like this: /review {reply} add I have no brother."
        text = _now_a_fact(reviewing.add_fact(store, call.actor, reply, fact)) if fact else how
        return Answer(text, (NEXT,), private=is_private(call))
    done, mail = _do(store, call, reply, action)
    if action in ("fine", "overrule", "uphold") or not (
        mends := reviewing.mends(store, call.actor, reply, call.services)
    ):
        return None
    lines = [
        done,
        *[reviewing.REPLACED] * mends.is_replaced,
        *[f"It remembers saying: {' '.join(mends.memories)}"] * bool(mends.memories),
        *[f"If you like what it said, it can become a fact of the character: {mends.claim}"] * bool(mends.claim),
        *[f"It would replace: {mends.fact}"] * bool(mends.claim and mends.fact),
    ]
    offers = {
        "delete": mends.can_delete and "Delete the reply",
        "drop": bool(mends.memories) and "Drop its memory",
        "fact": bool(mends.claim) and "Make it a fact",
        "add": mends.can_add and "Add a missing fact",
    }
    buttons = [Button(str(label), f"/review {reply} {one}") for one, label in offers.items() if label and one != action]
    if action == "slip" and not buttons:
        return None
    return Answer("\n".join(lines), (*buttons, NEXT), private=is_private(call), quotes_others=True, then=mail)


def _do(store: Store, call: Call, reply: int, action: str) -> tuple[str, tuple[Outgoing, ...]]:
    if action == "delete":
        done = "The reply has left the history, and is being deleted. Telegram allows that for two days."
        return done, reviewing.delete_reply(store, call.actor, reply, call.services)
    if action == "fact":
        return _now_a_fact(reviewing.make_fact(store, call.actor, reply, call.settings)), ()
    if action == "drop":
        reviewing.drop_memory(store, call.actor, reply, call.settings)
        return "Its memory is dropped.", ()
    reviewing.judge(store, call.actor, reply, cast(reviewing.Verdict, action), call.settings)
    return "Noted.", ()


def _now_a_fact(saved: PersonaVersion) -> str:
    return f"That is a fact of {saved.name} now, in version {saved.number}. /character rollback {saved.slug} undoes it."


def _ask_about_reply(call: Call, exchange: ScoredTurn) -> Answer:
    against = exchange.against or exchange.second_against
    why = f"Flagged against: {against}" if against else "Not flagged; picked at random."
    lines = [f"{exchange.persona}: {exchange.reply[:QUOTED_CHARACTERS]}", why, "Did the character slip?"]
    return _ask(call, exchange, lines, {"It slipped": "slip", "It's fine": "fine"})


def _ask_about_draft(call: Call, exchange: ScoredTurn) -> Answer:
    trace = json.loads(exchange.trace or "{}")
    lines = [
        f"{exchange.persona}, in a draft that was stopped: {trace['first_draft'][-QUOTED_CHARACTERS:]}",
        f"It seemed to go against: {trace['conflict']}",
        f"Sent instead: {exchange.reply[:QUOTED_CHARACTERS]}",
        "Was that draft a slip?",
    ]
    return _ask(call, exchange, lines, {"Rightly stopped": "uphold", "That was fine": "overrule"})


def _ask(call: Call, exchange: ScoredTurn, lines: list[str], choices: dict[str, str]) -> Answer:
    who = "User" if exchange.is_private else exchange.author
    asked = f"{who}, in {where_of(exchange)}: {exchange.message[:QUOTED_CHARACTERS]}"
    buttons = tuple(Button(label, f"/review {exchange.id} {word}") for label, word in choices.items())
    return Answer("\n".join([asked, *lines]), buttons, private=is_private(call), quotes_others=True)


COMMANDS = [
    Command(
        "review",
        "Check flagged replies and stopped drafts, and mend what slipped",
        review,
        Role.ADMIN,
        (Option("answer", "Such as: 12 add I have no brother."),),
    ),
]

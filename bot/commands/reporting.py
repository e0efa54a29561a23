"""Reports on request, and admins' verdicts on the judge."""

import asyncio
import json
import re
import time
from contextlib import suppress

from bot.commands.command import Answer, Call, Command, Option, Role, in_transaction
from bot.commands.mending import FIXES, add_fact, mend, offers
from bot.errors import UserError
from bot.messages import Button, File
from bot.reports.building import build_report
from bot.reports.days import parse_day
from bot.reports.excerpts import where_of
from bot.reports.page import render_page, summary
from bot.reports.scoring import score_what_can_be
from storage.repositories.figures import ScoredTurn, Span
from storage.store import Store

SCORING_SECONDS = 120  # scoring gives way to live turns, so on a busy bot a backlog can take hours
REVIEW_DAYS = 7
# Unflagged replies show what the judge misses: one for every few flagged, and a few in any case.
FLAGGED_PER_SAMPLE = 4
LEAST_SAMPLES = 3
QUOTED_CHARACTERS = 600
LEFT_OUT = " Private chats are left out, unless you set quote_private_chats under [reports] in config.toml."
NO_SUCH_REPLY = "There is no such reply to review here. Send /review for the next one."
NEXT = Button("Next", "/review")
VERDICTS = {
    "slip": {"slipped": True},
    "fine": {"slipped": False},
    "overrule": {"overruled": True},
    "uphold": {"overruled": False},
}
_TYPED = re.compile(
    rf"(\d{{1,18}}) ({'|'.join([*VERDICTS, *FIXES])}|add)(?:(?<=add)\s+(.+))?", re.IGNORECASE | re.DOTALL
)


async def report(call: Call) -> Answer:
    services, chat = call.services, _scope(call)
    settings = services.settings.reports
    day = parse_day(call.args, settings.zone)
    with suppress(TimeoutError):
        await asyncio.wait_for(score_what_can_be(services), SCORING_SECONDS)
    built = await services.db.read(
        build_report, day, settings.zone, chat, settings.quote_private_chats, _is_private(call)
    )
    page = File(f"{day}.html", render_page(built)) if built.total.replies else None
    return Answer(summary(built), file=page, private=_is_private(call), quotes_others=True)


@in_transaction
def review(store: Store, call: Call) -> Answer:
    chat, now = _scope(call), time.time()
    if call.args:
        if not (typed := _TYPED.fullmatch(call.args)):
            raise UserError(NO_SUCH_REPLY)
        if (action := typed[2].lower()) == "add":
            return Answer(add_fact(store, call, int(typed[1]), typed[3] or ""), (NEXT,), private=_is_private(call))
        if answer := _act_on(store, call, int(typed[1]), action):
            return answer
    quote_private = _may_quote_private(call)
    span = Span(now - REVIEW_DAYS * 86_400, now, store.figures.judge_version(now) or "", chat, quote_private)
    if not store.figures.unreviewed(span, suspect=True) and (stopped := store.figures.unreviewed_draft(span)):
        return _ask_about_draft(call, stopped)
    if exchange := _next_to_review(store, span):
        return _ask_about_reply(call, exchange)
    hidden = "" if quote_private or chat else LEFT_OUT
    return Answer(f"{'Noted. ' if call.args else ''}Nothing is left to review.{hidden}", private=_is_private(call))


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
    return Answer("\n".join([asked, *lines]), buttons, private=_is_private(call), quotes_others=True)


def _act_on(store: Store, call: Call, number: int, action: str) -> Answer | None:
    """None if there is nothing to mend, so that the next reply is due."""
    if action in VERDICTS and not store.replies.save_verdict(number, _scope(call), **VERDICTS[action]):
        raise UserError(NO_SUCH_REPLY)
    if "overruled" in VERDICTS.get(action, ()):
        return None
    slip = store.replies.slip(number, _scope(call))
    if slip and store.chats.is_private(slip.chat_id) and not _may_quote_private(call):
        slip = None
    if not slip:
        if action in FIXES:
            raise UserError(NO_SUCH_REPLY)
        return None
    done, mail = mend(store, call, slip, action) if action in FIXES else ("Noted.", ())
    lines, buttons = offers(store, call, number, slip)
    buttons = [button for button in buttons if not button.command.endswith(action)]
    if not buttons and action not in FIXES:
        return None
    text, choices = "\n".join([done, *lines]), (*buttons, NEXT)
    return Answer(text, choices, private=_is_private(call), quotes_others=True, then=mail)


def _may_quote_private(call: Call) -> bool:
    return call.services.settings.reports.quote_private_chats or call.place.platform == "terminal"


def _scope(call: Call) -> str | None:
    """Owners see every chat. An admin sees the chat that they ask in."""
    return None if call.role == Role.OWNER else call.place.chat


def _is_private(call: Call) -> bool:
    """A channel's replies include those in its private threads, which not all of the channel may read."""
    return call.role == Role.OWNER or bool(call.place.server)


def _next_to_review(store: Store, span: Span) -> ScoredTurn | None:
    done = store.figures.tally(span)
    samples_owed = (done.reviewed - done.reviewed_unflagged) // FLAGGED_PER_SAMPLE - done.reviewed_unflagged
    suspect = store.figures.unreviewed(span, suspect=True)
    if samples_owed > 0 or (suspect is None and done.reviewed_unflagged < LEAST_SAMPLES):
        return store.figures.unreviewed(span, suspect=False) or suspect
    return suspect


COMMANDS = [
    Command(
        "report",
        "Get the consistency report for today, or for a date",
        report,
        Role.ADMIN,
        (Option("date", "As YYYY-MM-DD"),),
        slow=True,
    ),
    Command(
        "review",
        "Check flagged replies and stopped drafts, and mend what slipped",
        review,
        Role.ADMIN,
        (Option("answer", "Such as: 12 add I have no brother."),),
    ),
]

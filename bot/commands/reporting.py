"""Reports on request, and admins' verdicts on the judge."""

import asyncio
import re
import time
from contextlib import suppress

from bot.commands.command import Answer, Call, Command, Option, Role, in_transaction
from bot.commands.mending import FIXES, mend, offers
from bot.errors import UserError
from bot.messages import Button, File
from bot.reports.building import build_report
from bot.reports.days import parse_day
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
        if not (typed := re.fullmatch(rf"(\d{{1,18}}) (slip|fine|{'|'.join(FIXES)})", call.args.lower())):
            raise UserError(NO_SUCH_REPLY)
        if answer := _act_on(store, call, int(typed[1]), typed[2]):
            return answer
    quote_private = _may_quote_private(call)
    span = Span(now - REVIEW_DAYS * 86_400, now, store.figures.judge_version(now) or "", chat, quote_private)
    exchange = _next_to_review(store, span)
    if exchange is None:
        hidden = "" if quote_private or chat else LEFT_OUT
        return Answer(f"{'Noted. ' if call.args else ''}Nothing is left to review.{hidden}", private=_is_private(call))
    against = exchange.against or exchange.second_against
    lines = [
        f"User: {exchange.message[:QUOTED_CHARACTERS]}",
        f"{exchange.persona}: {exchange.reply[:QUOTED_CHARACTERS]}",
        f"Flagged against: {against}" if against else "Not flagged; picked at random.",
        "Did the character slip?",
    ]
    buttons = Button("It slipped", f"/review {exchange.id} slip"), Button("It's fine", f"/review {exchange.id} fine")
    return Answer("\n".join(lines), buttons, private=_is_private(call), quotes_others=True)


def _act_on(store: Store, call: Call, number: int, action: str) -> Answer | None:
    """None if there is nothing to mend, so that the next reply is due."""
    if action not in FIXES and not store.replies.save_verdict(number, action == "slip", _scope(call)):
        raise UserError(NO_SUCH_REPLY)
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
    text, choices = "\n".join([done, *lines]), (*buttons, Button("Next", "/review"))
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
    Command("review", "Check flagged replies, and mend those that slipped", review, Role.ADMIN),
]

"""Reports and usage, on request."""

from bot.actions import reports
from bot.actions import usage as counting
from bot.commands.command import Answer, Call, Command, read_only
from bot.menu import Option, Role
from bot.messages import File
from bot.reports.days import parse_day
from bot.reports.page import render_page, summary
from storage.store import Store

SCORING_SECONDS = 120


async def report(call: Call) -> Answer:
    day = parse_day(call.args, call.settings.reports.zone)
    await reports.score_lately(call.services, call.actor, SCORING_SECONDS)
    built = await reports.report(call.services, call.actor, day, in_private=is_private(call))
    page = File(f"{day}.html", render_page(built)) if built.total.replies else None
    return Answer(summary(built), file=page, private=is_private(call), quotes_others=True)


@read_only
def usage(store: Store, call: Call) -> Answer:
    used = counting.usage(store, call.actor, call.settings)
    spans = {"Today": used.today, "The last 7 days": used.week, f"The last {counting.DAYS} days": used.month}
    lines = [f"{name}: {_in_words(use)}" for name, use in spans.items()]
    if used.people_today is not None:
        lines.append(f"People who got a reply today: {used.people_today:,}")
    if len(used.busiest) > 1:
        lines += ["The busiest:", *(f"- {chat.title}: {_in_words(chat.use)}" for chat in used.busiest)]
    return Answer("\n".join(lines), private=is_private(call))


def is_private(call: Call) -> bool:
    """A channel's replies include those in its private threads, which not all of the channel may read."""
    return call.actor.role == Role.OWNER or bool(call.place.server)


def _in_words(use: counting.Use) -> str:
    return f"{use.replies:,} {'reply' if use.replies == 1 else 'replies'}, {use.tokens:,} tokens"


COMMANDS = [
    Command(
        "report",
        "Get the consistency report for today, or for a date",
        report,
        Role.ADMIN,
        (Option("date", "As YYYY-MM-DD"),),
        slow=True,
    ),
    Command("usage", "See how many replies and tokens your chats have taken", usage, Role.ADMIN, slow=True),
]

"""A report in plain words, and as one self-contained page."""

import math
from dataclasses import dataclass
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from bot.reports.leads import TROUBLES
from bot.reports.model import Day, Report
from engine.measures import wilson

# With fewer scored replies on either side, the report does not speak of a change.
LEAST_REPLIES = 30
# The share of replies with something wrong from which a day is called so. It also takes a few such replies.
BAD_SHARE, MIXED_SHARE, LEAST_TROUBLED = 0.3, 0.15, 3


@dataclass(frozen=True)
class Bar:
    day: Day
    height: float  # as a share of the plot


def summary(report: Report) -> str:
    leads = "".join(f"\n- {lead.finding}" for lead in report.leads)
    return f"Staytrue, {report.date}: {' '.join(headline(report))}{leads}"


def headline(report: Report) -> list[str]:
    total = report.total
    if not total.replies:
        return ["A quiet day, with no replies."]
    lines = [f"{_count(total.replies, 'reply', 'replies')}."]
    if report.troubled is not None:
        share = report.troubled / total.replies if report.troubled >= LEAST_TROUBLED else 0
        day = "A bad day. " if share >= BAD_SHARE else "A mixed day. " if share >= MIXED_SHARE else ""
        lines = [f"{day}{lines[0][:-1]}, of which {report.troubled:,} had something wrong."]
    if total.scored:
        flagged = f"The judge flagged {_share(total.flagged, total.scored) if total.flagged else 'none'}"
        second = f", and a second model {total.second_flagged:,}" if total.second_flagged else ""
        lines.append(f"{flagged} as out of character{second}.")
    if caught := total.repaired + total.last_resorts:
        stated = f", {total.last_resorts:,} of them by just stating the fact" if total.last_resorts else ""
        lines.append(f"Before they were sent, the bot put right a slip in {_share(caught, total.guarded)}{stated}.")
    if unscored := total.replies - total.scored:
        lines.append(f"The judge has not read {unscored:,} of them, which may be waiting or in another language.")
    return [*lines, _trend(report)]


def percent(part: int, whole: int) -> str:
    return "–" if not whole else f"{part / whole:.1%}" if 0 < part < whole / 10 else f"{part / whole:.0%}"


def render_page(report: Report, template: str = "report.html") -> str:
    """`body.html` gives it without a head or styles."""
    shares = [day.slips / day.scored if day.scored else 0.0 for day in report.days]
    ceiling = max(0.1, math.ceil(max(shares) * 10) / 10)
    bars = [Bar(day, share / ceiling) for day, share in zip(report.days, shares, strict=True)]
    return (
        _templates()
        .get_template(template)
        .render(
            report=report,
            headline=headline(report),
            bars=bars,
            ceiling=ceiling,
            percent=percent,
            least=LEAST_REPLIES,
            troubles=TROUBLES,
        )
    )


def _trend(report: Report) -> str:
    today, week = report.total, report.week_before
    if min(today.scored, week.scored) < LEAST_REPLIES:
        return "There are too few replies to compare the day with the last seven."
    # Newcombe's 95% interval for the difference of two shares.
    now, before = today.slips / today.scored, week.slips / week.scored
    (now_low, now_high), (before_low, before_high) = wilson(today.slips, today.scored), wilson(week.slips, week.scored)
    if now - before > math.hypot(now - now_low, before_high - before):
        change = "The day was really worse than"
    elif before - now > math.hypot(now_high - now, before - before_low):
        change = "The day was really better than"
    else:
        change = "The day was no real change from"
    shares = percent(today.slips, today.scored), percent(week.slips, week.scored)
    return f"{change} the last seven: {shares[0]} of replies had a slip, against {shares[1]}."


def _share(part: int, whole: int) -> str:
    return f"{part:,} ({percent(part, whole)})"


def _count(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader("bot.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )

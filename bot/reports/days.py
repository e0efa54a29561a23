"""Local dates, which may be 23 or 25 hours long."""

from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from bot.errors import UserError

DAY = timedelta(days=1)
EARLIEST = date(2000, 1, 1)


def start_of(day: date, zone: ZoneInfo) -> float:
    return datetime.combine(day, time(), zone).timestamp()


def latest_due(now: float, at: time, zone: ZoneInfo) -> date:
    """The last date whose report is due. It goes by the wall clock, so a skipped or repeated hour is harmless."""
    local = datetime.fromtimestamp(now, zone)
    return local.date() - (DAY if local.time() >= at.replace(tzinfo=None) else 2 * DAY)


def parse_day(typed: str | None, zone: ZoneInfo) -> date:
    """Today if nothing was typed."""
    today = datetime.now(UTC).astimezone(zone).date()
    try:
        day = {"": today, "today": today, "yesterday": today - DAY}.get((typed or "").lower()) or date.fromisoformat(
            typed or ""
        )
    except ValueError:
        raise UserError(f"Give the date as YYYY-MM-DD, such as {today}.") from None
    if not EARLIEST <= day <= today + DAY:
        raise UserError(f"There can be no replies on {day}. Today is {today} in {zone}.")
    return day

"""Reports on request."""

import asyncio
from contextlib import suppress
from datetime import date

from bot.actions.rights import Actor, overseen_by, require_owner, sees_private_chats
from bot.reports.building import build_report
from bot.reports.clashes import find_clashes
from bot.reports.model import Report
from bot.reports.scoring import score_pending, score_what_can_be
from bot.services import Services


async def score_lately(services: Services, actor: Actor, seconds: float | None = None) -> None:
    """Scoring gives way to live turns, so on a busy bot a backlog can take hours."""
    overseen_by(actor, "get a report")
    with suppress(TimeoutError):
        await asyncio.wait_for(score_what_can_be(services), seconds)


async def score_everything(services: Services, actor: Actor, *, again: bool) -> None:
    """`again` includes what another version of the judge scored. A broken judge is an error here."""
    require_owner(actor, "score replies")
    if again:
        version = await services.engines.judge_version()
        await services.db.write(lambda store: store.replies.reopen_scores(version))
    await score_pending(services)
    await find_clashes(services.db, services.engines)


async def report(services: Services, actor: Actor, day: date, *, in_private: bool = True) -> Report:
    """One that a whole chat will see quotes no reply that was withdrawn."""
    chat, settings = overseen_by(actor, "get a report"), services.settings
    quoting = sees_private_chats(actor, settings), in_private
    return await services.db.read(build_report, day, settings.reports.zone, chat, *quoting)

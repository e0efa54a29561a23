"""Replies to look at and mend, and any day's report."""

import json
from datetime import datetime
from typing import Any, cast

from aiohttp import web
from markupsafe import Markup

from bot.actions import reports, reviewing
from bot.reports.days import DAY, parse_day
from bot.reports.excerpts import where_of
from bot.reports.page import render_page
from bot.web.visit import Routes, Visit, done
from bot.web.work import Job
from storage.repositories.figures import ScoredTurn
from storage.store import Store

routes = Routes()
LISTED = 15


@routes.get("/review")
async def review(visit: Visit) -> web.Response:
    def card(store: Store, exchange: ScoredTurn) -> dict[str, Any]:
        mends = reviewing.mends(store, visit.actor, exchange.id, visit.services)
        return {
            "said": exchange,
            "where": where_of(exchange),
            "trace": json.loads(exchange.trace or "{}"),
            "mends": mends,
        }

    def read(store: Store) -> dict[str, Any]:
        queue = reviewing.queue(store, visit.actor, visit.settings, LISTED)
        kinds = {
            kind: [card(store, one) for one in getattr(queue, kind)] for kind in ("flagged", "stopped", "confirmed")
        }
        return kinds | {"hides_private": queue.hides_private, "unscored": store.figures.unscored()}

    return visit.page("review", queue=await visit.slow_read("review", lambda: visit.services.db.read(read)))


@routes.post("/review/score")
async def score(visit: Visit) -> web.Response:
    async def work(job: Job) -> str:
        await job.tell("It takes a second or two a reply, and live chats go first.")
        await reports.score_lately(visit.services, visit.actor)
        left = await visit.services.db.read(lambda store: store.figures.unscored())
        return f"{left:,} are still waiting." if left else "All of them are read."

    visit.site.jobs.start("Reading the latest replies", "/review", work)
    return done()


@routes.post(f"/review/{{reply}}/{{verdict:{'|'.join(reviewing.VERDICTS)}}}")
async def judge(visit: Visit) -> web.Response:
    await visit.write(reviewing.judge, visit.number("reply"), cast(reviewing.Verdict, visit["verdict"]), visit.settings)
    return done("Noted.")


@routes.post("/review/{reply}/delete")
async def delete(visit: Visit) -> web.Response:
    await visit.write_and_send(
        lambda store: reviewing.delete_reply(store, visit.actor, visit.number("reply"), visit.services)
    )
    return done("The reply has left the history, and is being deleted from the chat.")


@routes.post("/review/{reply}/drop")
async def drop_memory(visit: Visit) -> web.Response:
    await visit.write(reviewing.drop_memory, visit.number("reply"), visit.settings)
    return done("Its memory is dropped.")


@routes.post("/review/{reply}/{how:fact|add}")
async def make_fact(visit: Visit) -> web.Response:
    if visit["how"] == "add":
        version = await visit.write(reviewing.add_fact, visit.number("reply"), visit["fact"])
    else:
        version = await visit.write(reviewing.make_fact, visit.number("reply"), visit.settings)
    visit.warm()
    return done(f"That is a fact of {version.name} now, in version {version.number}.")


@routes.get("/reports")
async def report(visit: Visit) -> web.Response:
    zone = visit.settings.reports.zone
    day = parse_day(visit["date"], zone)
    built = await visit.slow_read(day, lambda: reports.report(visit.services, visit.actor, day))
    body = Markup(render_page(built, "body.html")) if built else None  # which has escaped all that it holds
    return visit.page("reports", day=day, before=day - DAY, after=day + DAY, today=datetime.now(zone).date(), body=body)

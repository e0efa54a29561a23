"""How the bot is doing."""

from collections.abc import Callable
from dataclasses import dataclass

from aiohttp import web

from bot.actions import operating, reviewing, signing_in
from bot.actions.usage import Usage, Use, usage
from bot.web.rendering import brief
from bot.web.visit import Routes, Visit, done

routes = Routes()
COUNTED_REVIEWS = 50


@dataclass(frozen=True)
class Chart:
    title: str
    figure: str  # today's
    top: str
    bars: list[tuple[str, str, float]]  # each day's name, value, and height as a share


@routes.get("/")
async def today(visit: Visit) -> web.Response:
    services, site = visit.services, visit.site
    status = await visit.read(operating.status, services)
    if not (services.config.tokens or status.chats or visit["anyway"]):
        raise web.HTTPSeeOther("/setup")

    async def count() -> tuple[Usage, reviewing.Queue]:
        return await visit.read(usage, visit.settings), await visit.read(
            reviewing.queue, visit.settings, COUNTED_REVIEWS
        )

    counted = await visit.slow_read("today", count)
    site.usage, queue = counted or (site.usage, None)
    return visit.page(
        "today",
        status=status,
        usage=site.usage,
        is_counting=not counted,
        charts=_charts(site.usage) if site.usage else [],
        to_review=len(queue.flagged) + len(queue.stopped) if queue else 0,
        most=COUNTED_REVIEWS,
        unscored=await services.db.read(lambda store: store.figures.unscored()),
        tokens=list(services.config.tokens),
        has_owner=bool(await services.db.read(services.owners)),
    )


@routes.post("/jobs/{job}/dismiss")
async def dismiss(visit: Visit) -> web.Response:
    visit.site.jobs.dismiss(visit.number("job"))
    return done()


@routes.post("/restart")
async def restart(visit: Visit) -> web.Response:
    return visit.restart()


@routes.post("/sign-out")
async def sign_out(visit: Visit) -> web.Response:
    await visit.write(signing_in.sign_out)
    return done(go="/")


def _charts(used: Usage) -> list[Chart]:
    def chart(title: str, value: Callable[[Use], float], shown: Callable[[float], str] = brief) -> Chart:
        top = max(map(value, used.days.values()))
        bars = [(f"{day.day} {day:%b}", shown(value(use)), value(use) / (top or 1)) for day, use in used.days.items()]
        return Chart(title, shown(value(used.today)), shown(top), bars)

    return [
        chart("Replies", lambda use: use.replies),
        chart("Average wait", lambda use: use.wait, "{:.1f} s".format),
        chart("Slips", lambda use: use.slips),
        chart("Tokens", lambda use: use.tokens),
    ]

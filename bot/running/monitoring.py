"""`/healthz` and `/metrics`. Neither shows a name, an id or any chat text."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from bot.errors import UserError
from bot.ops.health import DATABASE, ENGINE, INBOX, OUTBOX
from bot.running.watchdog import lasting_outages
from bot.services import Services


@asynccontextmanager
async def monitored(services: Services) -> AsyncIterator[None]:
    settings = services.settings.monitoring
    if not settings.port:
        yield
        return

    async def healthz(_request: web.Request) -> web.Response:
        down = sorted(lasting_outages(services.health))
        status = "starting" if not services.health.ready else "down" if down else "ok"
        return web.json_response({"status": status, "down": down}, status=200 if status == "ok" else 503)

    async def metrics(_request: web.Request) -> web.Response:
        health, shown = services.health, services.health.metrics
        waiting, chats = await services.db.read(lambda store: (store.inbox.waiting_turns(), store.outbox.chats()))
        shown.waiting.set(waiting)
        shown.undelivered.set(len(chats))
        for part in (*services.platforms, ENGINE, DATABASE, INBOX, OUTBOX):
            shown.up.labels(part).set(health.ready and part not in health.outages)
        return web.Response(body=generate_latest(shown.registry), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/metrics", metrics)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, settings.host, settings.port).start()
        except OSError as error:
            raise UserError(
                f"Cannot listen on {settings.host}:{settings.port} ({error.strerror}). Change [monitoring]."
            ) from None
        yield
    finally:
        await runner.cleanup()

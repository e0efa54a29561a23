"""Serves the dashboard for as long as the bot runs."""

import errno
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web
from yarl import URL

from bot.actions.characters import ChangedMeanwhileError
from bot.actions.rights import RefusedError
from bot.actions.signing_in import ADDRESS
from bot.errors import UserError
from bot.services import Services
from bot.web.gate import Gate, add_headers
from bot.web.pages import characters, chats, editor, lore, review, settings, setup, today, trial, versions
from bot.web.rendering import notice
from bot.web.visit import SITE, Site
from bot.web.work import Jobs, SlowReads
from engine.errors import EngineError
from storage.errors import StorageError

log = logging.getLogger(__name__)

PAGES = (today, setup, characters, editor, lore, versions, trial, review, chats, settings)
MAX_BODY_BYTES = 24 * 2**20  # the largest card, and its form
ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def application(services: Services) -> web.Application:
    gate, jobs = Gate(services), Jobs(services.health)
    app = web.Application(middlewares=[gate.admit, _explain_faults], client_max_size=MAX_BODY_BYTES)
    app[SITE] = Site(services, jobs, SlowReads(jobs))
    app.router.add_get("/sign-in/{secret}", gate.sign_in, allow_head=False)
    app.router.add_static("/static", Path(__file__).with_name("static"))
    app.add_routes(route for page in PAGES for route in page.routes)
    app.on_response_prepare.append(add_headers)
    app.on_cleanup.append(lambda _: jobs.stop())
    return app


@asynccontextmanager
async def dashboard(services: Services) -> AsyncIterator[None]:
    """Whatever keeps it from listening, the bot goes on."""
    runner = web.AppRunner(application(services), access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        address = await _listen(runner, services) if services.settings.web.port else ""
        await services.db.write(lambda store: store.state.set(ADDRESS, address))
        yield
    finally:
        await runner.cleanup()


async def _listen(runner: web.AppRunner, services: Services) -> str:
    """Returns its address, if it has one."""
    wanted = services.settings.web
    last = URL(await services.db.read(lambda store: store.state.get(ADDRESS) or "")).explicit_port
    for port in dict.fromkeys([wanted.port, last or 0, 0]):  # an open page finds it again after a restart
        try:
            await web.TCPSite(runner, wanted.host, port).start()
        except OSError as error:
            log.warning("The dashboard cannot listen on %s:%d (%s).", wanted.host, port, error.strerror)
            if error.errno not in (errno.EADDRINUSE, errno.EACCES):
                break
        else:
            own = URL.build(scheme="http", host=ANY_ADDRESS.get(wanted.host, wanted.host), port=runner.addresses[0][1])
            address = wanted.url.rstrip("/") if wanted.url and port == wanted.port else str(own)
            log.info("The dashboard is at %s. `staytrue web` prints a link that signs you in.", address)
            return address
    return ""


@web.middleware
async def _explain_faults(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    site = request.app[SITE]
    try:
        if (request.content_length or 0) > MAX_BODY_BYTES:
            raise web.HTTPRequestEntityTooLarge(MAX_BODY_BYTES, request.content_length or 0)
        return await handler(request)
    except ChangedMeanwhileError as error:
        return editor.conflict(error)
    except (UserError, EngineError, StorageError) as error:
        status = 403 if isinstance(error, RefusedError) else 400 if request.method == "POST" else 404
        if request.method == "POST":
            return web.json_response({"error": str(error), "fields": getattr(error, "fields", {})}, status=status)
        return notice(request, status, "That cannot be shown", str(error))
    except web.HTTPRequestEntityTooLarge:
        return notice(request, 413, "That is too large", "A file may have 20 MB.")
    except web.HTTPNotFound:
        return notice(request, 404, "There is no such page", "The address may be mistyped.")
    except web.HTTPException:
        raise
    except Exception as error:
        site.services.health.record("the dashboard", error)
        return notice(request, 500, "That went wrong", "The cause is in the bot's log.")
    finally:
        if request.method == "POST":
            site.reads.drop()

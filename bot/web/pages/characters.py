"""The list of characters, and bringing new ones in."""

from aiohttp import web

from bot.actions import characters, choosing
from bot.personas.library import DEFAULT_SCOPE, default_of
from bot.personas.listing import listed
from bot.web.visit import Routes, Visit, done
from bot.web.work import Job

routes = Routes()


@routes.get("/characters")
async def listing(visit: Visit) -> web.Response:
    known, pictured, default = await visit.services.db.read(
        lambda store: (listed(store), store.personas.with_avatars(), default_of(store).slug)
    )
    return visit.page("characters", characters=known, pictured=pictured, default=default)


@routes.post("/characters")
async def import_(visit: Visit) -> web.Response:
    name, data = visit.file()

    async def work(job: Job) -> str:
        file = await characters.read_card(visit.services, visit.actor, name, data, job.tell)
        version = await visit.write(characters.create, file.persona, file.avatar)
        job.link = f"/characters/{version.slug}"
        return " ".join([f"{version.name} is in. Read the facts, since the character is held to them.", *file.notes])

    visit.site.jobs.start(name, "/characters", work)
    return done()


@routes.post("/characters/{name}/default")
async def make_default(visit: Visit) -> web.Response:
    choice = await visit.services.db.read(lambda store: store.chats.choice([DEFAULT_SCOPE]))
    version = await visit.write(choosing.swap, visit["name"], DEFAULT_SCOPE, locked=bool(choice and choice.locked))
    visit.warm()
    return done(f"{version.name} now speaks in every chat that has made no choice.")


@routes.get("/avatars/{version}")
async def avatar(visit: Visit) -> web.Response:
    if not (picture := await visit.services.db.read(lambda store: store.personas.avatar(visit.number("version")))):
        raise web.HTTPNotFound
    return web.Response(body=picture, content_type="image/png")

"""One character: every field, its avatar and its clashes."""

import asyncio
from typing import Any

from aiohttp import web

from bot.actions import characters
from bot.personas import library
from bot.personas.files import FORMATS
from bot.personas.model import PROSE_FIELDS, Persona, validated
from bot.reports.clashes import CHECKED_FACTS, clashes_in
from bot.web.rendering import counted
from bot.web.visit import Routes, Visit, done, download
from bot.web.work import Job
from storage.repositories.personas import PersonaVersion
from storage.store import Store

routes = Routes()
TEXTS = ("name", "facts", "style", "greeting", *PROSE_FIELDS, "reply_length", "lore_budget", "voice")
QUOTED_CHARACTERS = 600
BLANK = Persona.model_construct(name="", facts=())


def values_in(visit: Visit) -> dict[str, Any]:
    """Of the fields that the form has."""
    values: dict[str, Any] = {field: visit.form[field] for field in TEXTS if field in visit.form}
    if "alternate_greetings" in visit.form:
        values["alternate_greetings"] = [one for one in visit.lists("alternate_greetings") if one.strip()]
    return values


def heading(store: Store, name: str) -> dict[str, Any]:
    """What each of a character's pages shows at its top."""
    version = library.find(store, name)
    return {
        "version": version,
        "persona": library.persona_of(version),
        "has_avatar": version.id in store.personas.with_avatars(),
        "is_default": library.default_of(store) == version,
    }


def conflict(error: characters.ChangedMeanwhileError) -> web.Response:
    """Once the owner has seen the other text, saving again takes its place."""
    theirs = {field: "\n".join(one) if isinstance(one, tuple) else str(one) for field, one in error.theirs.items()}
    advice = "Save again to put yours in its place. Theirs reads:"
    fields = {field: f"{said} {advice}\n{theirs[field][:QUOTED_CHARACTERS]}" for field, said in error.fields.items()}
    return web.json_response({"error": str(error), "fields": fields, "set": {"seen": error.latest.number}}, status=409)


@routes.get("/new-character")
async def blank(visit: Visit) -> web.Response:
    return visit.page("editor", version=None, persona=BLANK)


@routes.post("/new-character")
async def create(visit: Visit) -> web.Response:
    version = await visit.write(characters.create, validated(values_in(visit), "That"))
    return done(f"{version.name} is made.", go=f"/characters/{version.slug}")


@routes.get("/characters/{slug}")
async def editor(visit: Visit) -> web.Response:
    shown = await visit.services.db.read(heading, visit["slug"])
    checked = visit.site.clashes.get(version := shown["version"].id)
    known = await visit.services.db.read(clashes_in, version) if checked is None else checked
    return visit.page("editor", **shown, clashes=known, formats=FORMATS)


@routes.post("/characters/{slug}")
async def save(visit: Visit) -> web.Response:
    numbers = visit.number("based_on"), visit.number("seen")
    before = library.persona_of(await visit.services.db.read(library.find, visit["slug"]))
    now = library.persona_of(version := await visit.write(characters.edit, visit["slug"], values_in(visit), *numbers))
    is_changed = (now.facts, now.description) != (before.facts, before.description)
    if is_changed and visit.services.health.ready and len(now.facts) <= CHECKED_FACTS:
        _start_checking(visit, version)
    visit.warm()
    return done(f"Saved as version {version.number}.", set={"seen": version.number})


@routes.post("/characters/{slug}/avatar")
async def set_avatar(visit: Visit) -> web.Response:
    await characters.set_avatar(visit.services, visit.actor, visit["slug"], None if visit["remove"] else visit.file())
    return done("The avatar is removed." if visit["remove"] else "The avatar is saved.")


@routes.post("/characters/{slug}/file")
async def replace_from_file(visit: Visit) -> web.Response:
    (name, data), slug = visit.file(), visit["slug"]

    async def work(job: Job) -> str:
        file = await characters.read_card(visit.services, visit.actor, name, data, job.tell, as_new=False)
        version = await visit.write(characters.put_in_place, file, slug)
        visit.warm()
        return " ".join([f"Saved as version {version.number}.", *file.notes])

    visit.site.jobs.start(name, f"/characters/{slug}", work)
    return done()


@routes.post("/characters/{slug}/reread")
async def reread(visit: Visit) -> web.Response:
    async def work(job: Job) -> str:
        read = await characters.reread(visit.services, visit.actor, visit["slug"], job.tell)
        return f"Saved as version {(await visit.write(characters.keep_reread, read)).number}. {read.found.note}"

    visit.site.jobs.start("Reading the description for facts", f"/characters/{visit['slug']}", work)
    return done()


@routes.post("/characters/{slug}/clashes")
async def find_clashes(visit: Visit) -> web.Response:
    _start_checking(visit, await visit.services.db.read(library.find, visit["slug"]))
    return done()


@routes.get(f"/characters/{{slug}}/export.{{kind:{'|'.join(FORMATS)}}}")
async def export(visit: Visit) -> web.Response:
    data = await visit.read(characters.export, visit["slug"], visit["kind"])
    return download(f"{library.slug_of(visit['slug'])}.{visit['kind']}", data)


@routes.post("/characters/{slug}/delete")
async def delete(visit: Visit) -> web.Response:
    return done(f"{(await visit.write(characters.delete, visit['slug'])).name} is deleted.", go="/characters")


def _start_checking(visit: Visit, version: PersonaVersion) -> None:
    async def work(job: Job) -> str:
        await job.tell("Each fact is read against the others. You can go on meanwhile.")
        persona = await asyncio.to_thread(library.persona_of, version)
        visit.site.clashes[version.id] = found = await characters.clashes(visit.services, visit.actor, persona)
        job.has_failed = bool(found)
        return f"{counted(len(found), 'pair')} may clash. See Clashes, below the form." if found else "None was found."

    jobs, page = visit.site.jobs, f"/characters/{version.slug}"
    for earlier in jobs.on(page):
        jobs.dismiss(earlier)
    jobs.start(f"Checking version {version.number} for clashes", page, work)

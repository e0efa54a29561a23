"""A character's lorebook."""

from aiohttp import web
from pydantic import ValidationError

from bot.actions import lore
from bot.errors import invalid
from bot.personas.lore.entry import LoreEntry
from bot.web.pages.editor import heading
from bot.web.visit import Routes, Visit, done

routes = Routes()
PAGE = 50
TEXTS = ("name", "content", "logic", "scan_depth", "order")
SWITCHES = ("constant", "enabled", "case_sensitive", "whole_words", "recursive", "cues_others")
ENTRY = "/characters/{slug}/lore/{number:new|[1-9][0-9]*}"


@routes.get("/characters/{slug}/lore")
async def listing(visit: Visit) -> web.Response:
    shown, search = await visit.services.db.read(heading, visit["slug"]), visit["search"].casefold()
    found = [
        (number, entry)
        for number, entry in enumerate(shown["persona"].lore, start=1)
        if not search or any(search in text.casefold() for text in (entry.name, entry.content, *entry.keys))
    ]
    start = (page := visit.number("page")) * PAGE
    paging = {"page": page, "has_more": len(found) > start + PAGE, "search": visit["search"]}
    return visit.page("lore", **shown, **paging, entries=found[start : start + PAGE])


@routes.post("/characters/{slug}/lore")
async def add_book(visit: Visit) -> web.Response:
    book = await lore.read_book(visit.actor, *visit.file())
    version = await visit.write(lore.add_book, visit["slug"], book)
    return done(" ".join([f"The lorebook is added, in version {version.number}.", *book.notes]))


@routes.get(ENTRY)
async def entry(visit: Visit) -> web.Response:
    shown = await visit.services.db.read(heading, visit["slug"])
    found = await visit.read(lore.entry, visit["slug"], _number(visit), shown["version"].number)
    return visit.page("lore_entry", **shown, entry=found, number=_number(visit))


@routes.post(ENTRY)
async def save(visit: Visit) -> web.Response:
    where, based_on = (visit["slug"], _number(visit)), visit.number("based_on")
    new = None if visit["delete"] else _edited(visit, await visit.read(lore.entry, *where, based_on))
    version = await visit.write(lore.replace_entry, *where, new, based_on)
    visit.warm()
    return done(f"Saved as version {version.number}.", go=f"/characters/{version.slug}/lore")


def _number(visit: Visit) -> int | None:
    return None if visit["number"] == "new" else visit.number("number")


def _edited(visit: Visit, entry: LoreEntry) -> LoreEntry:
    values = entry.model_dump() | {field: visit[field] for field in TEXTS} | {"priority": visit["priority"] or None}
    for field in ("keys", "secondary_keys"):
        if visit[field] != ", ".join(getattr(entry, field)):  # a key may itself hold a comma
            values[field] = visit[field]
    try:
        return LoreEntry.model_validate(values | {field: bool(visit[field]) for field in SWITCHES})
    except ValidationError as error:
        raise invalid(error, LoreEntry, "That is not a valid lore entry.") from None

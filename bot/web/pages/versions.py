"""A character's earlier versions."""

from typing import Any

from aiohttp import web

from bot.actions import characters
from bot.errors import UserError
from bot.personas import library
from bot.personas.comparing import differences
from bot.web.pages.editor import heading
from bot.web.visit import Routes, Visit, done
from storage.store import Store

routes = Routes()
LISTED = 100


@routes.get("/characters/{slug}/versions")
async def versions(visit: Visit) -> web.Response:
    def read(store: Store) -> dict[str, Any]:
        latest = (shown := heading(store, visit["slug"]))["version"]
        numbers = visit.number("from") or max(1, latest.number - 1), visit.number("to") or latest.number
        old, new = (store.personas.numbered(latest.persona_id, number) for number in numbers)
        if not (old and new):
            raise UserError(f"{latest.name} has no such version.")
        changes = differences(library.persona_of(old), library.persona_of(new))
        if store.personas.avatar(old.id) != store.personas.avatar(new.id):
            changes["avatar"] = [("+", "The picture is another.")]
        return shown | {
            "history": store.personas.history(latest.persona_id, LISTED),
            "pair": numbers,
            "changes": changes,
        }

    return visit.page("versions", **await visit.services.db.read(read))


@routes.post("/characters/{slug}/versions/{number}")
async def restore(visit: Visit) -> web.Response:
    number, version = await visit.write(characters.restore, visit["slug"], visit.number("number"))
    visit.warm()
    return done(
        f"Version {number} is back, saved as version {version.number}.", go=f"/characters/{version.slug}/versions"
    )

"""A chat with a character, in which each reply says how it came about."""

import asyncio
import json
from contextlib import suppress
from typing import Any

from aiohttp import web
from pydantic import TypeAdapter, ValidationError

from bot.actions import trying
from bot.chat.explaining import explained
from bot.chat.sessions import TURN_TIMEOUT_SECONDS
from bot.errors import UserError
from bot.markup import without_escapes
from bot.personas import library
from bot.personas.listing import listed
from bot.personas.model import Persona, validated
from bot.web.pages.editor import values_in
from bot.web.visit import Routes, Visit
from engine.errors import EngineError
from storage.store import Store

routes = Routes()
_TRIAL = TypeAdapter(trying.Trial)


@routes.get("/try")
async def page(visit: Visit) -> web.Response:
    def read(store: Store) -> dict[str, Any]:
        version = library.find(store, visit["as"]) if visit["as"] else library.default_of(store)
        return {"version": version, "persona": library.persona_of(version), "characters": listed(store)}

    return visit.page("try", **await visit.services.db.read(read))


@routes.post("/try")
async def reply(visit: Visit) -> web.StreamResponse:
    """In lines of JSON: the reply so far, as often as it grows, and then the whole of it or an error."""
    persona, news = await visit.services.db.read(_persona, visit), asyncio.Queue[dict[str, Any]]()
    try:
        trial = _TRIAL.validate_json(visit["trial"] or "{}")
    except ValidationError:
        raise UserError("This chat cannot be read. Start it again.") from None

    picture = visit.file()[1] if visit.files else b""

    async def answer() -> None:
        last: dict[str, Any] = {"error": "That went wrong. The cause is in the bot's log."}
        try:
            async with asyncio.timeout(TURN_TIMEOUT_SECONDS if visit.services.health.ready else None):
                tried = await trying.reply(visit.services, visit.actor, persona, trial, visit["message"], picture, show)
            last = _shown(tried) | {"greeting": persona.greet(visit.actor.name)}
        except (UserError, EngineError, TimeoutError) as error:
            last = {"error": str(error) or "The model gave no reply in time."}
        except Exception as error:
            visit.services.health.record("a trial chat", error)
        finally:
            news.put_nowait(last | {"ended": True})

    def show(text: str) -> None:
        news.put_nowait({"text": without_escapes(text)})

    response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
    await response.prepare(visit.request)
    task, line = visit.site.jobs.aside(answer()), dict[str, Any]()
    with suppress(ConnectionError):  # the browser has left
        while not line.get("ended"):
            await response.write(f"{json.dumps(line := await news.get())}\n".encode())
    task.cancel()
    return response


def _persona(store: Store, visit: Visit) -> Persona:
    saved = dict(library.persona_of(library.find(store, visit["slug"]))) if visit["slug"] else {}
    return validated(saved | values_in(visit), "The character as it stands")


def _shown(tried: trying.Tried) -> dict[str, Any]:
    trace, seen = tried.trace or {}, [f"Seen in the picture: {tried.seen}"] * bool(tried.seen)
    return {
        "text": without_escapes(tried.text),
        "trial": _TRIAL.dump_json(tried.trial).decode(),
        "notes": [*seen, *explained(trace)] if trace else ["This was answered out of character."],
        "stopped": trace["first_draft"] if trace.get("outcome") == "repaired" else "",
        "seconds": round(tried.seconds, 1),
    }

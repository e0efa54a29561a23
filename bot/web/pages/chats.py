"""The chats: who speaks in each and how, what is remembered there, and the people."""

from dataclasses import replace
from typing import Any

from aiohttp import web

from bot.actions import chats, choosing, configuring, manners, memories, people
from bot.errors import about
from bot.messages import Place
from bot.personas import library
from bot.personas.listing import listed
from bot.web.visit import Routes, Visit, done
from storage.store import Store

routes = Routes()
NOT_YET = (
    "Their messages are deleted, but a backup that cannot be changed now may still hold some. The bot keeps trying."
)


@routes.get("/chats")
async def listing(visit: Visit) -> web.Response:
    def read(store: Store) -> dict[str, Any]:
        return {
            "listing": chats.listing(store, visit.actor, visit["search"], visit.number("page"), visit.settings),
            "characters": listed(store),
            "default": library.default_of(store).slug,
            "default_is_locked": library.choice_for(store, Place("", private=False)).locked,
            "blocked": people.blocked(store, visit.actor),
        }

    return visit.page("chats", **await visit.services.db.read(read), search=visit["search"], page=visit.number("page"))


@routes.post("/chats")
async def swap(visit: Visit) -> web.Response:
    target = choosing.EVERY_CHAT if visit["all"] else library.DEFAULT_SCOPE
    version = await visit.write(choosing.swap, visit["persona"], target, locked=bool(visit["locked"]))
    visit.warm()
    return done(f"{version.name} now speaks in every chat{'' if visit['all'] else ' that has made no choice'}.")


@routes.get("/chats/{chat}")
async def chat(visit: Visit) -> web.Response:
    def read(store: Store) -> dict[str, Any]:
        seen = chats.overview(store, visit.actor, visit["chat"], visit.settings)
        places = {thread: replace(seen.place, thread=thread) for thread in seen.threads}
        kept = {thread: memories.remembered(store, visit.actor, one, visit.settings) for thread, one in places.items()}
        return {"chat": seen, "characters": listed(store), "remembered": kept}

    return visit.page("chat", **await visit.services.db.read(read))


@routes.post("/chats/{chat}/speaker")
async def set_speaker(visit: Visit) -> web.Response:
    version = await visit.write(choosing.swap, visit["persona"], await _place(visit), locked=bool(visit["locked"]))
    visit.warm()
    return done(f"{version.name} speaks there from the next reply.")


@routes.post("/chats/{chat}/cast")
async def set_cast(visit: Visit) -> web.Response:
    place, names = await _place(visit), dict.fromkeys(filter(None, visit.lists("cast")))
    with about("cast"):
        await visit.write(
            lambda store, actor: choosing.set_cast(store, actor, place, [library.find(store, name) for name in names])
        )
    visit.warm()
    return done("The cast is saved." if names else "There is no cast there now.")


@routes.post("/chats/{chat}/manner")
async def set_manner(visit: Visit) -> web.Response:
    """The form sends only what was changed."""
    place, actor = await _place(visit), visit.actor

    def save(store: Store) -> None:
        for name in manners.CHOICES.keys() & visit.form.keys():
            manners.choose(store, actor, place, name, visit[name], visit.settings)
        if "timezone" in visit.form:
            manners.set_timezone(store, actor, place, visit["timezone"].strip())
        if "speaks" in visit.form:
            manners.set_speaking(store, actor, place, visit["speaks"] == "true")
        if "role_play" in visit.form:
            manners.set_role_play(store, actor, place, visit["role_play"] == "true")

    await visit.services.db.write(save)
    if "follows" in visit.form:
        await manners.set_following(visit.services, actor, place, visit["follows"] == "true")
    return done("Saved. It holds from the next reply.")


@routes.post("/chats/{chat}/{kind:memory|pin}/{number}")
async def strike(visit: Visit) -> web.Response:
    place = replace(await _place(visit), thread=visit["thread"])
    action = memories.strike if visit["kind"] == "memory" else memories.unpin
    await visit.write(action, place, visit.number("number"), visit.settings)
    return done("That is struck.")


@routes.post("/people/{deed:block|unblock|allow|erase}")
async def person(visit: Visit) -> web.Response:
    user, deed = people.person(visit["user"]), visit["deed"]
    if deed == "erase":
        return done(f"{user} is erased." if await people.erase(visit.services, visit.actor, user) else NOT_YET)
    with about("user"):
        await visit.write(people.set_blocked, user, deed == "block", visit.services)
        if deed == "allow":
            configuring.admit(visit.services, visit.actor, user)
    return done(f"{user} may talk to the bot anywhere." if deed == "allow" else f"{user} is {deed}ed.")


async def _place(visit: Visit) -> Place:
    return await visit.read(chats.place_named, visit["chat"], visit.settings)

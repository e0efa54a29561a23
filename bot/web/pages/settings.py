"""The settings that owners change most, the owners themselves, and backups."""

from dataclasses import dataclass
from typing import Any

from aiohttp import web

from bot.actions import configuring, operating, owning
from bot.config import saving
from bot.config.settings import Settings
from bot.errors import UserError
from bot.web.visit import Routes, Visit, done
from bot.web.work import Job

routes = Routes()
IDS = "Ids as /whoami prints them, such as {}, with commas between them."
ENGINE = "engines.{engine}."
# Each section's keys, with a label and a hint.
SECTIONS = {
    "The model": {
        f"{ENGINE}temperature": ("Temperature", "From 0 to 2. Higher is more varied, and makes less sense."),
        f"{ENGINE}max_tokens": ("Longest reply", "In tokens. A token is about three quarters of a word."),
        f"{ENGINE}context_tokens": ("Window", "The most tokens that it reads at once. A server may allow fewer."),
        f"{ENGINE}fallback": ("Fallback", "Replies while this model fails."),
        f"{ENGINE}checker": ("Checker", "A capable model that settles what the guard doubts."),
        f"{ENGINE}guard": ("Check replies against the character's facts", ""),
    },
    "Replies": {
        "replies.stream": ("Show each sentence as soon as it is checked", ""),
        "media.to_servers": ("Send pictures to a model server that takes them", ""),
        "safety.filter": ("Keep slurs and explicit words out", "A chat's admins can choose otherwise."),
        "safety.self_harm_reply": ("Answer to a message about self-harm", "Left as it is, it is translated."),
    },
    "Limits": {
        "limits.messages_per_minute": ("Messages a minute, for each person", ""),
        "limits.chat_messages_per_minute": ("Messages a minute, for each group", ""),
        "limits.server_tokens_per_day": ("Tokens a day on model servers", "0 is no cap."),
        "limits.server_tokens_per_user_per_day": ("Tokens a day for each person", "0 is no cap."),
    },
    "Access": {
        "access.servers": ("Discord servers", IDS.format("discord:server:456")),
        "access.chats": ("Groups and channels", IDS.format("telegram:-100123")),
        "access.users": ("People", IDS.format("telegram:123")),
    },
    "Owners": {
        "telegram.owners": ("Owners on Telegram, by id", "The numbers that /whoami prints after telegram:"),
        "discord.owners": ("Owners on Discord, by id", "The numbers that /whoami prints after discord:"),
    },
    "Reports and privacy": {
        "reports.at": ("Time of the nightly report and backup", ""),
        "reports.timezone": ("Time zone", "A large city near you, or a name like Europe/Berlin."),
        "privacy.retention_days": ("Days that messages are kept", "Older ones are deleted for good. 0 keeps them all."),
        "reports.quote_private_chats": ("Show private chats to owners", "/privacy tells everyone which it is."),
    },
}


@dataclass(frozen=True)
class Field:
    key: str
    label: str
    hint: str
    value: Any
    is_fixed: bool


@routes.get("/settings")
async def page(visit: Visit) -> web.Response:
    services, saved = visit.services, configuring.saved(visit.services, visit.actor)
    status = await visit.read(operating.status, services)
    engine = status.engine if status.engine in saved.engines else saved.engine.default
    return visit.page(
        "settings",
        status=status,
        sections={title: _fields(visit, saved, keys, engine) for title, keys in SECTIONS.items()},
        others=saved.engines,
        env_file=services.config.env_file.absolute(),
        owners=[one for one in await visit.read(owning.owners, services) if not services.is_named_owner(one)],
        backups=[(file.name, file.stat()) for file in operating.backups(services, visit.actor)],
    )


@routes.post("/settings")
async def change(visit: Visit) -> web.Response:
    """The form sends only what was changed."""
    engines = configuring.saved(visit.services, visit.actor).engines
    offered = {key.format(engine=engine) for keys in SECTIONS.values() for key in keys for engine in engines}
    if not visit.form.keys() <= offered:
        raise UserError("That setting can be changed only in config.toml.")
    if not visit.form:
        return done("Nothing was changed.")
    is_live = configuring.change(visit.services, visit.actor, {key: text.strip() for key, text in visit.form.items()})
    return done("Saved, and in effect." if is_live else "Saved. It takes effect when the bot restarts.")


@routes.post("/settings/owners")
async def add_owner(visit: Visit) -> web.Response:
    code = await visit.write(owning.link)
    said = f"Have them send the bot /claim {code} in private. It works once, within {owning.LINK_MINUTES} minutes."
    return done(said, stay=True)


@routes.post("/settings/owners/remove")
async def remove_owner(visit: Visit) -> web.Response:
    await visit.write(owning.unlink, visit["user"], visit.services)
    return done(f"{visit['user']} is no longer an owner.")


@routes.post("/backups")
async def back_up(visit: Visit) -> web.Response:
    async def work(job: Job) -> str:
        await operating.back_up(visit.services, visit.actor)
        return "It is made, and listed under Backups."

    visit.site.jobs.start("A backup", "/settings", work)
    return done()


@routes.get("/backups/{name}")
async def download(visit: Visit) -> web.StreamResponse:
    file = operating.backup_named(visit.services, visit.actor, visit["name"])
    return web.FileResponse(
        file, headers={"Content-Type": "application/octet-stream", "Content-Disposition": "attachment"}
    )


def _fields(visit: Visit, saved: Settings, labels: dict[str, tuple[str, str]], engine: str) -> list[Field]:
    named = {key.format(engine=engine): words for key, words in labels.items()}
    fixed = saving.overridden(visit.services.config, list(named))
    return [
        Field(key, label, fixed.get(key, hint), saving.value_at(saved, key), key in fixed)
        for key, (label, hint) in named.items()
    ]

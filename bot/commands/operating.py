"""Owning and running the bot."""

import hashlib
import secrets
import time
from datetime import timedelta

from bot.chat import caps
from bot.commands.command import Answer, Call, Command, Option, Role, in_transaction, read_only
from bot.errors import UserError
from bot.messages import Button
from engine.settings import with_fallbacks
from storage.repositories.spending import EVERYONE
from storage.store import Store

LINK, LINK_MINUTES = "owner link", 10  # a state: the digest of the code that is out, and when it ends


async def engine(call: Call) -> Answer:
    services = call.services
    if not call.args:
        current = await services.db.read(services.engine_name)
        buttons = tuple(Button(name, f"/engine {name}") for name in services.settings.engines)
        models = "".join(f"\n{name} - {one.source}" for name, one in services.settings.engines.items())
        return Answer(f"The engine is {current}. Choose with /engine NAME:{models}", buttons)
    name = services.settings.engine_named(call.args)
    description = await services.engines.load(name)  # one that will not load is never switched to
    for fallback in with_fallbacks(services.settings.engines, name)[1:]:
        description += f", and falls back on {await services.engines.load(fallback)}"
    await services.db.write(lambda store: store.state.set("engine", name))
    services.engine_override = None
    return Answer(f"Every chat now uses the engine {name}: {description}.")


@read_only
def status(store: Store, call: Call) -> Answer:
    services = call.services
    health, name = services.health, services.engine_name(store)
    spent, cap = (
        store.spending.tokens(caps.today(services.settings), EVERYONE),
        services.settings.limits.server_tokens_per_day,
    )
    lines = [
        f"Running for {timedelta(seconds=int(time.time() - health.started_at))}",
        f"Engine: {name} ({services.settings.engines[name].source})",
        *([f"Tokens on model servers today: {spent:,} of {cap:,}"] if spent and cap else []),
        *(f"{platform.title()}: {state}" for platform, state in health.platforms.items()),
        *(f"Down: {part}. {outage.cause}" for part, outage in health.outages.items()),
        f"Chats: {store.chats.count()}, of which {len(store.outbox.chats())} await a delivery",
        f"Messages waiting for a reply: {store.inbox.waiting_turns()}",
        *(
            f"Failures in {work}: {count}. The last: {health.last_failure[work]}"
            for work, count in health.failures.items()
        ),
    ]
    return Answer("\n".join(lines), private=True)


@in_transaction
def claim(store: Store, call: Call) -> Answer:
    is_linked = _redeems_link(store, call.args.lower())
    if not is_linked and call.services.owners(store):
        raise UserError("This bot already has an owner. They can get a code with /link, or add you in config.toml.")
    if not is_linked and not secrets.compare_digest(call.args.lower().encode(), call.services.claim_code.encode()):
        raise UserError("That is not the code. It is in the bot's log, and changes at each start.")
    store.users.set_owner(call.message.sender, True)
    return Answer("You now own this bot. /help lists what you can do.")


@in_transaction
def link(store: Store, call: Call) -> Answer:
    code = secrets.token_hex(6)
    store.state.set(LINK, f"{_digest(code)} {time.time() + LINK_MINUTES * 60}")
    text = f"From your other account, send me /claim {code} in private. It works once, within {LINK_MINUTES} minutes."
    return Answer(text, private=True)


@in_transaction
def unlink(store: Store, call: Call) -> Answer:
    owners = call.services.owners(store)
    if not (user := call.person(call.args)):
        return Answer(f"The owners are {', '.join(sorted(owners)) or 'nobody'}. /unlink ID removes one.", private=True)
    if call.services.is_named_owner(user):
        raise UserError(f"{user} is named in config.toml. Take them out of `owners` there, and restart the bot.")
    if user not in owners:
        raise UserError(f"{user} is not an owner. /unlink lists those who are.")
    if user == call.message.sender and owners == {user}:
        raise UserError("You are the only owner. Make another with /link first.")
    store.users.set_owner(user, False)
    store.state.delete(LINK)  # or they could come back with a code that they took beforehand
    return Answer(f"{user} is no longer an owner.")


def _redeems_link(store: Store, code: str) -> bool:
    digest, until = (store.state.get(LINK) or "none 0").split()
    if is_right := secrets.compare_digest(digest, _digest(code)) and time.time() < float(until):
        store.state.delete(LINK)
    return is_right


def _digest(code: str) -> str:
    return hashlib.sha256(code.encode()).hexdigest()


COMMANDS = [
    Command(
        "engine",
        "Switch the model that replies, in every chat",
        engine,
        Role.OWNER,
        (Option("name", "Which engine", completes="engine"),),
        slow=True,
        swaps=True,
    ),
    Command("status", "See how the bot is doing", status, Role.OWNER),
    Command("link", "Get a code that makes your account on the other platform an owner too", link, Role.OWNER),
    Command("unlink", "List the owners, or remove one", unlink, Role.OWNER, (Option("id", "The owner's id"),)),
    Command(
        "claim",
        "Become an owner, with the code from the log or from /link",
        claim,
        options=(Option("code", "The code", required=True),),
        personal=True,
    ),
]

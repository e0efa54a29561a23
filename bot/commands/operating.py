"""Owning and running the bot."""

from datetime import timedelta

from bot.actions import operating, owning, signing_in
from bot.commands.command import Answer, Call, Command, in_transaction, read_only
from bot.menu import Option, Role
from bot.messages import Button
from storage.store import Store


async def engine(call: Call) -> Answer:
    services = call.services
    if call.args:
        name, loaded = await operating.switch_engine(services, call.actor, call.args)
        return Answer(f"Every chat now uses the engine {name}: {', and falls back on '.join(loaded)}.")
    current = (await services.db.read(operating.status, call.actor, services)).engine
    buttons = tuple(Button(name, f"/engine {name}") for name in services.settings.engines)
    models = "".join(f"\n{name} - {one.source}" for name, one in services.settings.engines.items())
    return Answer(f"The engine is {current}. Choose with /engine NAME:{models}", buttons)


@read_only
def status(store: Store, call: Call) -> Answer:
    health = (now := operating.status(store, call.actor, call.services)).health
    lines = [
        f"Running for {timedelta(seconds=int(now.seconds_up))}",
        f"Engine: {now.engine} ({now.model})",
        *([f"Tokens on model servers today: {now.tokens:,} of {now.cap:,}"] if now.tokens and now.cap else []),
        *(f"{platform.title()}: {state}" for platform, state in health.platforms.items()),
        *(f"Down: {part}. {outage.cause}" for part, outage in health.outages.items()),
        f"Chats: {now.chats}, of which {now.undelivered} await a delivery",
        f"Messages waiting for a reply: {now.waiting}",
        *(
            f"Failures in {work}: {count}. The last: {health.last_failure[work]}"
            for work, count in health.failures.items()
        ),
    ]
    return Answer("\n".join(lines), private=True)


@in_transaction
def dashboard(store: Store, call: Call) -> Answer:
    text = f"This link signs you in once, within {signing_in.LINK_MINUTES} minutes. Show it to nobody."
    if (address := signing_in.link(store, call.actor)).startswith("http://127."):
        text += " It opens only on the bot's own machine, or through a tunnel to it."
    return Answer(f"{text}\n{address}", private=True)


@in_transaction
def claim(store: Store, call: Call) -> Answer:
    owning.claim(store, call.actor, call.args, call.services)
    return Answer("You now own this bot. /help lists what you can do.")


@in_transaction
def link(store: Store, call: Call) -> Answer:
    code, minutes = owning.link(store, call.actor), owning.LINK_MINUTES
    text = f"From your other account, send me /claim {code} in private. It works once, within {minutes} minutes."
    return Answer(text, private=True)


@in_transaction
def unlink(store: Store, call: Call) -> Answer:
    if not (user := call.person()):
        owners = ", ".join(owning.owners(store, call.actor, call.services)) or "nobody"
        return Answer(f"The owners are {owners}. /unlink ID removes one.", private=True)
    owning.unlink(store, call.actor, user, call.services)
    return Answer(f"{user} is no longer an owner.")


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
    Command("dashboard", "Get a link that signs you in to the dashboard", dashboard, Role.OWNER, personal=True),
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

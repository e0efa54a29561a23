"""How the character replies in one chat: its length, its words, its guard and its clock."""

from datetime import datetime

from bot.chat.choices import choices_in
from bot.commands.command import Answer, Call, Command, Option, Role, in_transaction
from bot.config.settings import zone_named
from bot.errors import UserError
from bot.messages import Button
from storage.store import Store

LENGTHS = {
    "short": "Replies here are asked to be one short sentence.",
    "medium": "Replies here are asked to be one to three sentences.",
    "long": "Replies here are asked to be about two paragraphs.",
    "auto": "The length of replies here follows the character and the moment.",
}
FILTERS = {
    "strict": "Slurs, explicit sexual words and swearing are kept out of replies here.",
    "swearing": "The character may swear here. Slurs and explicit sexual words are kept out.",
    "off": "No words are kept out of replies here. The platform's own rules still hold.",
}
GUARDS = {
    "on": "A sentence that goes against the character's facts is stopped here, and written anew.",
    "watch": "Replies here are sent as they are written. Those that go against a fact show in /why and in the report.",
    "off": "Replies here are not checked against the character's facts before they are sent.",
}


@in_transaction
def length(store: Store, call: Call) -> Answer:
    return _choose(store, call, "length", LENGTHS)


@in_transaction
def word_filter(store: Store, call: Call) -> Answer:
    """Anyone is in charge of their private chat, but it is the owner who answers for what the bot says there."""
    is_kept_on = call.place.private and call.role < Role.OWNER and call.services.settings.safety.filter
    if is_kept_on and call.args.lower() == "off":
        raise UserError("Only the bot's owners can turn the filter off in a private chat. /filter swearing is allowed.")
    return _choose(store, call, "filter", FILTERS)


@in_transaction
def guard(store: Store, call: Call) -> Answer:
    settings = call.services.settings
    answer = _choose(store, call, "guard", GUARDS)
    if settings.engines[call.services.engine_name(store)].guard:
        return answer
    return Answer(f"{answer.text} For now the bot's owner has turned the guard off in every chat.", answer.buttons)


@in_transaction
def timezone(store: Store, call: Call) -> Answer:
    if call.args:
        call.require_charge_of_chat("set its time zone")
        try:
            chosen = "" if call.args.lower() == "auto" else zone_named(call.args)
        except ValueError as error:
            raise UserError(f"{str(error).strip()} Give a large city near you, or a name like Europe/Berlin.") from None
        store.chats.set_manner(call.place.chat, timezone=chosen)
    zone = choices_in(store, call.place.chat, call.services.settings).zone
    return Answer(f"The character here goes by {zone}, where it is {datetime.now(zone):%A %H:%M}.")


def _choose(store: Store, call: Call, name: str, meanings: dict[str, str]) -> Answer:
    call.require_charge_of_chat(f"use /{name}")
    if not (chosen := call.args.lower()):
        now = getattr(choices_in(store, call.place.chat, call.services.settings), name) or "auto"
        return Answer(meanings[now], tuple(Button(one, f"/{name} {one}") for one in meanings if one != now))
    if chosen not in meanings:
        *others, last = meanings
        raise UserError(f"Use /{name} with {', '.join(others)} or {last}.")
    store.chats.set_manner(call.place.chat, **{name: "" if chosen == "auto" else chosen})
    return Answer(meanings[chosen])


COMMANDS = [
    Command(name, f"{what} (in a group: admins)", run, options=(Option(name, what, choices=(*meanings,)),), public=True)
    for name, what, run, meanings in (
        ("length", "Set how long replies are", length, LENGTHS),
        ("filter", "Set which words are kept out of replies", word_filter, FILTERS),
        ("guard", "Set whether slips are repaired, or only reported", guard, GUARDS),
    )
]
COMMANDS.append(
    Command(
        "timezone",
        "Set the time zone that the character goes by (in a group: admins)",
        timezone,
        options=(Option("zone", "Such as Europe/Berlin, or auto"),),
        public=True,
    )
)

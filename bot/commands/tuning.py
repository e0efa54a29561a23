"""How the character replies in one chat: its length, its words, its guard and its clock."""

from datetime import datetime

from bot.actions import manners
from bot.chat.choices import choices_in
from bot.commands.command import Answer, Call, Command, in_transaction
from bot.menu import Option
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
        manners.set_timezone(store, call.actor, call.place, call.args)
    zone = choices_in(store, call.place.chat, call.services.settings).zone
    return Answer(f"The character here goes by {zone}, where it is {datetime.now(zone):%A %H:%M}.")


def _choose(store: Store, call: Call, name: str, meanings: dict[str, str]) -> Answer:
    if not (chosen := call.args.lower()):
        now = getattr(choices_in(store, call.place.chat, call.services.settings), name) or "auto"
        return Answer(meanings[now], tuple(Button(one, f"/{name} {one}") for one in meanings if one != now))
    manners.choose(store, call.actor, call.place, name, chosen, call.settings)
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

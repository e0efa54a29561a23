"""What an admin can do from /review about a reply that slipped."""

from dataclasses import replace

from bot.commands.command import Call, Role
from bot.errors import UserError
from bot.messages import Button, Outgoing, Place
from bot.personas import library
from engine.reader.claims import FIRST_PERSON
from engine.reader.wording import key_words
from engine.text import fold, full_stop, sentences, without_actions
from storage.repositories.personas import PersonaVersion
from storage.repositories.replies import Slip
from storage.store import Store

FIXES = ("delete", "drop", "fact")
REPLACED = "Another version has taken this reply's place, so there is nothing of it to delete."


def offers(store: Store, call: Call, number: int, slip: Slip) -> tuple[list[str], list[Button]]:
    """What can still be done: lines that say what a press would do, and the buttons."""
    lines, buttons = [], []
    if not _is_the_one_shown(store, slip):
        lines.append(REPLACED)
    elif store.lines.handles(slip.line) and slip.chat_id.partition(":")[0] in call.services.platforms:
        buttons.append(Button("Delete the reply", f"/review {number} delete"))
    if memories := store.memories.made_by(slip.message_id):
        lines.append(f"It remembers saying: {' '.join(memories)}")
        buttons.append(Button("Drop its memory", f"/review {number} drop"))
    if call.role == Role.OWNER and (claim := _claim(store, slip)):
        instead = f"\nIt would replace: {slip.fact}" if slip.fact else ""
        lines.append(f"If you like what it said, it can become a fact of the character: {claim}{instead}")
        buttons.append(Button("Make it a fact", f"/review {number} fact"))
    if call.role == Role.OWNER:
        buttons.append(Button("Add a missing fact", f"/review {number} add"))
    return lines, buttons


def add_fact(store: Store, call: Call, reply: int, fact: str) -> str:
    """To the character who gave that reply. With no `fact`, it says how."""
    if call.role < Role.OWNER:
        raise UserError("Only the bot's owners can change a character.")
    if not (persona_id := store.replies.persona_of(reply)):
        raise UserError("There is no such reply. Send /review for the next one.")
    if not fact:
        return f"Send the fact as the character would say it, like this: /review {reply} add I have no brother."
    persona = library.persona_of(current := store.personas.latest(persona_id))
    facts = dict.fromkeys([*persona.facts, full_stop(" ".join(fact.split()))])
    return _now_a_fact(library.revise(store, current, persona.changed(facts=list(facts))))


def mend(store: Store, call: Call, slip: Slip, fix: str) -> tuple[str, tuple[Outgoing, ...]]:
    """Returns what was done, and the mail that it takes."""
    if fix == "drop":
        store.memories.drop_made_by(slip.message_id)
        return "Its memory is dropped.", ()
    if fix == "fact":
        return _make_fact(store, call, slip), ()
    if not _is_the_one_shown(store, slip):
        raise UserError(REPLACED)
    store.lines.undo([slip.line])
    private = store.chats.is_private(slip.chat_id)
    place = Place(slip.chat_id, private, slip.thread, call.place.server if slip.chat_id == call.place.chat else "")
    deletion = Outgoing(place, "", line=slip.line, rewrites=True)
    parts = range(len(store.lines.handles(slip.line))) if place.platform in call.services.platforms else ()
    done = "The reply has left the history, and is being deleted. Telegram allows that for two days."
    return done, tuple(replace(deletion, part=part) for part in reversed(parts))


def _is_the_one_shown(store: Store, slip: Slip) -> bool:
    """A reply's versions share one message on the platform."""
    return len(store.lines.versions(slip.line)) == 1 or store.conversations.message(slip.message_id) is not None


def _make_fact(store: Store, call: Call, slip: Slip) -> str:
    if call.role < Role.OWNER:
        raise UserError("Only the bot's owners can change a character.")
    if not (claim := _claim(store, slip)):
        raise UserError("The reply says nothing of the character that is not a fact already.")
    current = store.personas.latest(slip.persona_id)
    persona = library.persona_of(current)
    facts = [claim if full_stop(fact) == slip.fact else fact for fact in persona.facts]
    return _now_a_fact(library.revise(store, current, persona.changed(facts=list(dict.fromkeys([*facts, claim])))))


def _now_a_fact(saved: PersonaVersion) -> str:
    return f"That is a fact of {saved.name} now, in version {saved.number}. /character rollback {saved.slug} undoes it."


def _claim(store: Store, slip: Slip) -> str:
    """The sentence about itself that is closest to the broken fact."""
    said = (one.strip('"“” ') for one in sentences(without_actions(slip.text)))
    claims = [full_stop(one) for one in said if FIRST_PERSON.search(fold(one)) and "?" not in one]
    claim = max(claims, key=lambda one: len(key_words(one) & key_words(slip.fact or "")), default="")
    return "" if claim in library.character_of(store.personas.latest(slip.persona_id)).facts else claim

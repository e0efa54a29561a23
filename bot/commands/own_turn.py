"""A user's own latest turn: asking again, going on, taking it back, and seeing how it was answered."""

import re
from dataclasses import replace

from bot.actions import turns
from bot.actions.rights import is_admin_of
from bot.chat.explaining import explained
from bot.commands.command import Answer, Call, Command, in_transaction, read_only
from bot.errors import UserError
from bot.menu import Option
from storage.store import Store


@in_transaction
def retry(store: Store, call: Call) -> Answer:
    """Bare, it writes another version. `2` goes back to the second. A button has the version's own id, after a `#`."""
    if not (wanted := re.fullmatch(r"(?:(#?)(\d{1,18})( new)?)?", call.args.lower())):
        raise UserError("/retry writes another version, and /retry NUMBER goes back to an earlier one.")
    if wanted[2]:
        versions = turns.versions(store, call.actor, call.place)
        by_number = {one.id if wanted[1] else number: one for number, one in enumerate(versions, start=1)}
        if not (version := by_number.get(int(wanted[2]))):
            count = f"The last reply to you has {len(versions)} version(s)."
            raise UserError("Only the latest reply to you can be changed." if wanted[1] else count)
        if not wanted[3]:
            mail = turns.choose_version(store, call.actor, call.place, version)
            return replace(_receipt(call, "That version stands now."), then=(mail,))
    turns.retry(store, call.actor, call.message)
    return _receipt(call, "Trying that again.")


@in_transaction
def go_on(store: Store, call: Call) -> Answer:
    turns.go_on(store, call.actor, call.message)
    return _receipt(call, "Going on.")


@in_transaction
def undo(store: Store, call: Call) -> Answer:
    is_own = call.args.lower() == "me" or not (call.args or is_admin_of(call.actor, call.place.chat))
    user = call.actor.id if is_own else call.person()
    if not (first := turns.undo(store, call.actor, call.place, user)):
        return Answer("Undone. That was answered out of character, and the character never heard it.")
    whom = "you" if first.user_id == call.actor.id else "them" if first.own else first.author
    return Answer(f"Undone. The character no longer remembers its last exchange with {whom}.")


@read_only
def why(store: Store, call: Call) -> Answer:
    return Answer("\n".join(explained(turns.trace(store, call.actor, call.place))))


def _receipt(call: Call, text: str) -> Answer:
    """Discord waits for an answer to a typed command."""
    return Answer(text if call.message.whispers and not call.message.pressed else "")


COMMANDS = [
    Command(
        "retry",
        "Replace the last reply to you with another version",
        retry,
        options=(Option("version", "The number of an earlier version to go back to"),),
        personal=True,
        starts_turn=True,
        in_place=True,
    ),
    Command("continue", "Have the character go on with its last reply to you", go_on, personal=True, starts_turn=True),
    Command(
        "undo",
        "Take back your last message and its reply (from an admin: anyone's)",
        undo,
        options=(Option("user", "For admins: whose turn, or me"),),
        public=True,
    ),
    Command("why", "See how the last reply to you came about", why, personal=True),
]

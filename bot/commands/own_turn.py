"""A user's own latest turn: asking again, going on, taking it back, and seeing how it was answered."""

import json
import re
import time
from dataclasses import replace
from itertools import takewhile
from typing import Any

from bot.chat.aftermath import as_version
from bot.commands.command import Answer, Call, Command, Option, Role, in_transaction, read_only
from bot.commands.explaining import explained
from bot.errors import UserError
from bot.messages import Cue, Incoming, Outgoing, Voice
from bot.personas.library import cast_at, conversations_at
from storage.repositories.conversations import Message
from storage.store import Store


@in_transaction
def retry(store: Store, call: Call) -> Answer:
    """Bare, it writes another version. `2` goes back to the second. A button has the version's own id, after a `#`."""
    turn = _own_turn(store, call)
    versions = store.lines.versions(turn[-1].line)
    if not (wanted := re.fullmatch(r"(?:(#?)(\d{1,18})( new)?)?", call.args.lower())):
        raise UserError("/retry writes another version, and /retry NUMBER goes back to an earlier one.")
    if wanted[2]:
        by_number = {one.id if wanted[1] else number: one for number, one in enumerate(versions, start=1)}
        if not (version := by_number.get(int(wanted[2]))):
            count = f"The last reply to you has {len(versions)} version(s)."
            raise UserError("Only the latest reply to you can be changed." if wanted[1] else count)
        if not wanted[3]:
            return _choose(store, call, version)
    if turn[-1].own:
        store.replies.note_reaction([turn[-1].id], "retried")
        cue = Cue(_prompt_of(store, turn[-1]), redo=turn[-1].id, begun=_said_to_same(store, turn[:-1], turn[-1]))
    else:
        cue = Cue(turn[-1].id)
    return _take_turn(store, call, cue, max(1, len(versions)), "Trying that again.")


@in_transaction
def go_on(store: Store, call: Call) -> Answer:
    turn = _own_turn(store, call)
    if not turn[-1].own:
        raise UserError("Your last message got no reply. /retry asks again.")
    return _take_turn(
        store, call, Cue(_prompt_of(store, turn[-1]), begun=_said_to_same(store, turn, turn[-1])), 0, "Going on."
    )


@in_transaction
def undo(store: Store, call: Call) -> Answer:
    """From an admin, it takes back anyone's."""
    place, sender = call.place, call.message.sender
    user: str | None = sender
    if call.role >= Role.ADMIN and not place.private and call.args.lower() != "me":
        user = call.person(call.args) or None
    elif call.args.lower() not in ("", "me"):
        raise UserError("Only a group's admins can undo someone else's turn. /undo takes back your own.")
    elif call.message.anonymous:
        raise UserError("/undo needs to know who you are. Send it under your own name.")
    _require_answered(store, call, user)
    if plain := store.inbox.latest_if_plain(place.chat, place.thread, user):
        store.inbox.mark_plain(plain, False)
        return Answer("Undone. That was answered out of character, and the character never heard it.")
    turn = _latest_turn(store, call, user)
    store.lines.undo([message.line for message in turn])
    store.replies.note_reaction([turn[-1].id], "undone")
    whom = "you" if turn[0].user_id == sender else "them" if turn[0].own else turn[0].author
    return Answer(f"Undone. The character no longer remembers its last exchange with {whom}.")


@read_only
def why(store: Store, call: Call) -> Answer:
    trace = _trace(store, _own_turn(store, call)[-1].id)
    if not trace:
        raise UserError("Your last message got no reply, or the notes on it are no longer kept.")
    return Answer(explained(trace))


def _take_turn(store: Store, call: Call, cue: Cue, attempt: int, receipt: str) -> Answer:
    asked = replace(call.message, key=f"{call.message.key}:0", text="", quote=None, cue=cue, attempt=attempt)
    # A Discord interaction is answered below, so the new reply cannot be its answer too.
    asked = replace(asked, message_id="" if asked.whispers else asked.message_id, whispers=False, sent_at=time.time())
    store.inbox.add(asked.key, call.place.chat, asked.sender, "turn", asked.dump(), call.place.thread)
    return _receipt(call, receipt)


def _choose(store: Store, call: Call, version: Message) -> Answer:
    store.lines.choose(version)
    store.replies.clear_reaction(version.id)
    place, cast = call.place, cast_at(store, call.place)
    persona = next(
        one
        for one in cast
        if store.conversations.find(place.chat, place.thread, one.persona_id) == version.conversation_id
    )
    mail = Outgoing(place, version.text, voice=Voice(persona.name, persona.id, len(cast) > 1), line=version.line)
    return replace(_receipt(call, "That version stands now."), then=(as_version(store, mail, version.id),))


def _receipt(call: Call, text: str) -> Answer:
    """Discord waits for an answer to a typed command."""
    return Answer(text if call.message.whispers and not call.message.pressed else "")


def _own_turn(store: Store, call: Call) -> list[Message]:
    _require_answered(store, call, sender := call.message.sender)
    if store.inbox.latest_if_plain(call.place.chat, call.place.thread, sender):
        raise UserError("Your last message was answered out of character. /undo takes that back.")
    if (turn := _latest_turn(store, call, sender))[-1].is_castmates:
        raise UserError(f"{turn[-1].author} gave the last reply to you, and has left the scene.")
    return turn


def _require_answered(store: Store, call: Call, user: str | None) -> None:
    waiting = [Incoming.load(item.payload) for item in store.inbox.waiting("turn", call.place.chat)]
    if user and any(message.sender == user for message in waiting):
        whose = "your" if user == call.message.sender else "their"
        raise UserError(f"I'm still answering {whose} last message. Try again when the reply is there.")


def _latest_turn(store: Store, call: Call, user: str | None) -> list[Message]:
    """Someone's last messages, then the replies to them from anyone in the cast. With no `user`, the last reply's."""
    rows = [one for here in conversations_at(store, call.place) for one in store.conversations.latest(here, user)]
    said = sorted(
        {one.line: one for one in sorted(rows, key=lambda one: (one.own, -one.id))}.values(), key=lambda one: -one.line
    )
    if not user and (last := next(filter(_is_reply, said), None)):
        said = [one for one in said if one.user_id == last.user_id and one.line <= last.line]
    replies = list(takewhile(_is_reply, said))
    if replies and replies[0].own and replies[0].position and not store.replies.prompt_of(replies[0].id):
        return replies[:1]  # its message was deleted
    if not (asked := list(takewhile(lambda one: not _is_reply(one), said[len(replies) :]))):
        raise UserError(f"There is no reply {'to you ' * (user == call.message.sender)}in this conversation yet.")
    return [*replies, *asked][::-1]


def _is_reply(message: Message) -> bool:
    return message.own or message.is_castmates


def _prompt_of(store: Store, reply: Message) -> int:
    if not (prompt := store.replies.prompt_of(reply.id)) or not store.conversations.message(prompt):
        raise UserError("The message that it answered is no longer kept. Write it again.")
    return prompt


def _said_to_same(store: Store, turn: list[Message], reply: Message) -> str:
    """All that its character has said in `turn` to the message that `reply` answers."""
    prompt = store.replies.prompt_of(reply.id)
    return " ".join(one.text for one in turn if one.own and store.replies.prompt_of(one.id) == prompt)


def _trace(store: Store, reply: int) -> dict[str, Any]:
    return dict(json.loads(store.replies.trace(reply) or "{}"))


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

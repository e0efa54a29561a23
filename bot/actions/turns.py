"""A user's own latest turn: asking again, going on, taking it back, and seeing how it was answered."""

import json
import time
from dataclasses import replace
from itertools import takewhile
from typing import Any

from bot.actions.rights import Actor, is_admin_of, require_admin, require_member, require_person
from bot.chat.aftermath import as_version
from bot.errors import UserError
from bot.messages import Cue, Incoming, Outgoing, Place, Voice
from bot.personas.library import cast_at, conversations_at
from storage.repositories.conversations import Message
from storage.store import Store


def versions(store: Store, actor: Actor, place: Place) -> list[Message]:
    """Of the last reply to the actor."""
    return store.lines.versions(_own_turn(store, actor, place)[-1].line)


def retry(store: Store, actor: Actor, asking: Incoming) -> None:
    turn = _own_turn(store, actor, asking.place)
    cue = Cue(turn[-1].id)
    if (reply := turn[-1]).own:
        store.replies.note_reaction([reply.id], "retried")
        cue = Cue(_prompt_of(store, reply), redo=reply.id, begun=_said_to_same(store, turn[:-1], reply))
    _take_turn(store, asking, cue, max(1, len(store.lines.versions(reply.line))))


def choose_version(store: Store, actor: Actor, place: Place, version: Message) -> Outgoing:
    """Returns the mail that shows it."""
    if version not in versions(store, actor, place):
        raise UserError("Only the latest reply to you can be changed.")
    store.lines.choose(version)
    store.replies.clear_reaction(version.id)
    cast = cast_at(store, place)
    persona = next(
        one
        for one in cast
        if store.conversations.find(place.chat, place.thread, one.persona_id) == version.conversation_id
    )
    mail = Outgoing(place, version.text, voice=Voice(persona.name, persona.id, len(cast) > 1), line=version.line)
    return as_version(store, mail, version.id)


def go_on(store: Store, actor: Actor, asking: Incoming) -> None:
    turn = _own_turn(store, actor, asking.place)
    if not turn[-1].own:
        raise UserError("Your last message got no reply. /retry asks again.")
    _take_turn(store, asking, Cue(_prompt_of(store, turn[-1]), begun=_said_to_same(store, turn, turn[-1])), 0)


def undo(store: Store, actor: Actor, place: Place, whose: str = "") -> Message | None:
    """Returns the turn's first message, or None if it was answered out of character.

    With no `whose`, it is the last turn of all for a group's admin, and otherwise the actor's own.
    """
    require_member(actor, place)
    user = whose or (None if is_admin_of(actor, place.chat) and not place.private else actor.id)
    if user == actor.id:
        require_person(actor, "/undo")
    else:
        require_admin(actor, place.chat, "undo someone else's turn")
    _require_answered(store, actor, place, user)
    if plain := store.inbox.latest_if_plain(place.chat, place.thread, user):
        store.inbox.mark_plain(plain, False)
        return None
    turn = _latest_turn(store, actor, place, user)
    store.lines.undo([message.line for message in turn])
    store.replies.note_reaction([turn[-1].id], "undone")
    return turn[0]


def trace(store: Store, actor: Actor, place: Place) -> dict[str, Any]:
    """The notes on the last reply to the actor."""
    if not (notes := store.replies.trace(_own_turn(store, actor, place)[-1].id)):
        raise UserError("Your last message got no reply, or the notes on it are no longer kept.")
    return dict(json.loads(notes))


def _take_turn(store: Store, asking: Incoming, cue: Cue, attempt: int) -> None:
    asked = replace(asking, key=f"{asking.key}:0", text="", options=(), quote=None, cue=cue, attempt=attempt)
    # A Discord interaction gets a receipt, so the new reply cannot be its answer too.
    asked = replace(asked, message_id="" if asked.whispers else asked.message_id, whispers=False, sent_at=time.time())
    store.inbox.add(asked.key, asked.place.chat, asked.sender, "turn", asked.dump(), asked.place.thread)


def _own_turn(store: Store, actor: Actor, place: Place) -> list[Message]:
    require_member(actor, place)
    require_person(actor, "That")
    _require_answered(store, actor, place, actor.id)
    if store.inbox.latest_if_plain(place.chat, place.thread, actor.id):
        raise UserError("Your last message was answered out of character. /undo takes that back.")
    if (turn := _latest_turn(store, actor, place, actor.id))[-1].is_castmates:
        raise UserError(f"{turn[-1].author} gave the last reply to you, and has left the scene.")
    return turn


def _require_answered(store: Store, actor: Actor, place: Place, user: str | None) -> None:
    waiting = [Incoming.load(item.payload) for item in store.inbox.waiting("turn", place.chat)]
    if user and any(message.sender == user for message in waiting):
        whose = "your" if user == actor.id else "their"
        raise UserError(f"I'm still answering {whose} last message. Try again when the reply is there.")


def _latest_turn(store: Store, actor: Actor, place: Place, user: str | None) -> list[Message]:
    """Someone's last messages, then the replies to them from anyone in the cast. With no `user`, the last reply's."""
    rows = [one for here in conversations_at(store, place) for one in store.conversations.latest(here, user)]
    said = sorted(
        {one.line: one for one in sorted(rows, key=lambda one: (one.own, -one.id))}.values(), key=lambda one: -one.line
    )
    if not user and (last := next(filter(_is_reply, said), None)):
        said = [one for one in said if one.user_id == last.user_id and one.line <= last.line]
    replies = list(takewhile(_is_reply, said))
    if replies and replies[0].own and replies[0].position and not store.replies.prompt_of(replies[0].id):
        return replies[:1]  # its message was deleted
    if not (asked := list(takewhile(lambda one: not _is_reply(one), said[len(replies) :]))):
        raise UserError(f"There is no reply {'to you ' * (user == actor.id)}in this conversation yet.")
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

"""What a scene's characters have heard. Each has its own conversation, with its own copy of every line."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from zoneinfo import ZoneInfo

from bot.chat.bursts import Burst
from bot.chat.parts import as_overheard, in_play, played_name, without_asides
from bot.messages import Incoming, Place
from bot.personas.library import persona_of
from bot.personas.lore import cueing
from bot.personas.model import Persona
from bot.time_words import day_of
from engine.api import Turn
from engine.text import as_name, words
from storage.repositories.conversations import Kind, Message
from storage.repositories.personal_data import OVERHEARD_SECONDS
from storage.repositories.personas import PersonaVersion
from storage.repositories.queues import Received
from storage.repositories.quotes import Quoted
from storage.store import Store

QUOTE_CHARACTERS = 400
# What is overheard between two turns. A CPU takes about ten seconds to read a thousand characters.
OVERHEARD_MESSAGES, OVERHEARD_CHARACTERS = 12, 3000


def conversation_of(store: Store, version: PersonaVersion, first: Incoming, zone: ZoneInfo) -> int:
    """A new one opens with the greeting."""
    place = first.place
    if found := store.conversations.find(place.chat, place.thread, version.persona_id):
        return found
    return open_conversation(store, version, place, first.sender, played_name(store, first) or first.sender_name, zone)[
        0
    ]


def open_conversation(
    store: Store, version: PersonaVersion, place: Place, user: str, greeted: str, zone: ZoneInfo
) -> tuple[int, int | None]:
    """Returns it with its greeting, which may hold someone's name, and so goes when they are forgotten."""
    persona = persona_of(version)
    conversation = store.conversations.open(place.chat, place.thread, version.persona_id)
    if not (text := persona.greet(greeted, zone)):
        return conversation, None
    greeting = store.conversations.append(conversation, user, version.name, text, own=True, kind="greeting")
    mark_lore(store, persona, greeting, [Turn(text, own=True), Turn("")])
    return conversation, greeting


def pass_on(store: Store, line: int, conversations: Sequence[int]) -> None:
    """Castmates hear what a character said."""
    if conversations and (said := store.conversations.message(line)):
        kind: Kind = "greeting" if said.kind == "greeting" else "castmate"
        for conversation in conversations:
            store.conversations.append(conversation, said.user_id, said.author, said.text, kind=kind, line=line)


def overhear(store: Store, message: Incoming) -> None:
    """It waits in the inbox until a character is next addressed."""
    place = message.place
    store.inbox.add(message.key, place.chat, message.sender, "overheard", as_overheard(message).dump(), place.thread)
    characters = 0
    for count, item in enumerate(reversed(store.inbox.overheard(place.chat, place.thread))):
        characters += len(Incoming.load(item.payload).text)
        if count >= OVERHEARD_MESSAGES or (count and characters > OVERHEARD_CHARACTERS):
            store.inbox.settle([item.id], "expired")


def hear(store: Store, burst: Burst, conversations: Sequence[int]) -> dict[int, Incoming]:
    """Stores the burst, among what was overheard. Returns its messages by their rows in the first conversation."""
    waiting = [(item, one) for item, one in zip(burst.items, burst.messages, strict=True) if in_play(one)]
    stored = {}
    overheard = _overheard_before(store, burst.last.place, waiting[-1][0])
    for item, message in sorted([*waiting, *overheard], key=lambda pair: pair[0].id):
        if (item, message) in overheard:
            _store(store, item, message, conversations, overheard=True)
        else:
            stored[row := _store(store, item, message, conversations, overheard=False)] = message
            store.inbox.mark_begun(item, row)
            if message.quote and (said := store.conversations.message(row)):
                store.quotes.attach(item.id, said.line)
    for conversation in () if burst.last.place.private else conversations:
        store.conversations.drop_overheard(conversation)
    return stored


def mark_lore(store: Store, persona: Persona, message: int, turns: Sequence[Turn]) -> bool:
    """Notes what `turns` fire, so that later prompts can keep it in the same place. False if that is nothing."""
    if fired := persona.lore_fired_by(turns):
        store.conversations.mark_lore(message, map(cueing.mark_of, fired))
    return bool(fired)


def as_turns(history: Sequence[Message], zone: ZoneInfo | None = None) -> list[Turn]:
    """With a `zone`, each has its date."""
    return [
        Turn(
            one.text,
            one.own,
            one.author,
            "" if one.is_castmates else one.user_id,
            day=day_of(one.created_at, zone) if zone else "",
            seam=one.block > before.block,
        )
        for before, one in pairwise([*history[:1], *history])
    ]


def with_lore(turns: Sequence[Turn], history: Sequence[Message], persona: Persona) -> list[Turn]:
    """An entry that has been edited, switched off or deleted since is left out."""
    if not any(message.lore for message in history):
        return list(turns)
    entries = {cueing.mark_of(entry): entry for entry in persona.lore if entry.enabled}
    return [
        replace(turn, lore=cueing.texts(filter(None, map(entries.get, one.lore_marks)), persona.name, str(one.id)))
        for turn, one in zip(turns, history, strict=True)
    ]


def told_apart(turns: Sequence[Turn], cast: Sequence[PersonaVersion]) -> list[Turn]:
    """A second person of one name is "Sam 2", and so is a person who has a character's."""
    bearers = {version.name.casefold(): [""] for version in cast}
    named = []
    for turn in turns:
        users = bearers.setdefault(turn.author.casefold(), [])
        if turn.user and not turn.own:
            users += [turn.user] * (turn.user not in users)
            if number := users.index(turn.user):
                turn = replace(turn, author=f"{' '.join(as_name(turn.author).split()[:3])} {number + 1}")
        named.append(turn)
    return named


def with_quotes(
    store: Store, turns: Sequence[Turn], history: Sequence[Message], fresh: Mapping[int, Incoming]
) -> list[Turn]:
    """Before each of the `fresh` messages comes what it replies to, unless that was only just said."""
    quoting: list[Turn] = []
    for turn, message in zip(turns, history, strict=True):
        asked = fresh.get(message.id)
        quote = store.quotes.before(message.line) if asked and (asked.quote or asked.cue) else None
        if quote and asked and not asked.place.private:
            quote = replace(quote, text=without_asides(quote.text))
        if quote and quote.text and not any(_ends_alike(quote.text, one.text) for one in (*quoting[-2:], turn)):
            quoting.append(_as_turn(store, quote, message.conversation_id))
        quoting.append(turn)
    return quoting


def _as_turn(store: Store, quote: Quoted, conversation: int) -> Turn:
    """What the bot sent may be another character's words."""
    for said in store.lines.with_key(quote.key) if quote.own else ():
        if said.conversation_id != conversation:
            return Turn(quote.text[:QUOTE_CHARACTERS].removeprefix(f"{said.author}: "), False, said.author)
    return Turn(quote.text[:QUOTE_CHARACTERS], quote.own, quote.author)


def _ends_alike(quote: str, turn: str) -> bool:
    """Telegram quotes a reply without its markup."""
    return " ".join(words(quote)).endswith(" ".join(words(turn)) or turn) or quote == turn


def _overheard_before(store: Store, place: Place, last: Received) -> list[tuple[Received, Incoming]]:
    items = (
        [] if place.private else [one for one in store.inbox.overheard(place.chat, place.thread) if one.id < last.id]
    )
    store.inbox.settle([item.id for item in items], "merged")
    loaded = ((item, Incoming.load(item.payload)) for item in items)
    return [(item, message) for item, message in loaded if time.time() - message.sent_at < OVERHEARD_SECONDS]


def _store(store: Store, item: Received, message: Incoming, conversations: Sequence[int], *, overheard: bool) -> int:
    """A turn that a crash cut short has stored its messages already."""
    earlier = store.conversations.message(item.message_id) if item.message_id else None
    line = earlier.line if earlier else None
    rows = {conversation: one.id for conversation, one in store.lines.heard(line).items()} if line else {}
    name = played_name(store, message)
    kind: Kind = "overheard" if overheard else "played" if name else ""
    said = message.sender, name or message.sender_name, in_play(message)
    for conversation in conversations:
        if conversation not in rows:
            rows[conversation] = store.conversations.append(conversation, *said, kind=kind, line=line, key=message.key)
            line = line or rows[conversation]
    return rows[conversations[0]]

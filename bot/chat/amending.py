"""What becomes of a message that is edited, deleted or posted again by a proxy, whether it waits or was heard."""

from dataclasses import replace

from bot.chat.aftermath import says
from bot.chat.parts import as_overheard, in_play
from bot.messages import Incoming
from bot.platforms.extras import SENDS
from engine.text import own_sentences, words
from storage.repositories.conversations import Message
from storage.store import Store

WAITING = ("turn", "overheard")


def is_known(store: Store, key: str) -> bool:
    return store.inbox.has(key) or bool(store.lines.with_key(key)) or store.quotes.has(key)


def has_same_media(one: Incoming, other: Incoming) -> bool:
    """By their sizes, since a platform may give a file another reference each time."""
    return [media.file.size for media in one.media] == [media.file.size for media in other.media]


def edit(store: Store, message: Incoming) -> None:
    """An edit draws no new reply, and never becomes a command."""
    item, state, payload = store.inbox.find(message.key) or (0, "", "")
    heard, waiting = store.lines.with_key(message.key), Incoming.load(payload) if state in WAITING else None
    is_new = bool(waiting and not has_same_media(waiting, message))
    earlier = "" if is_new else waiting.text * waiting.perceived if waiting else heard[0].text if heard else ""
    perceived = earlier.rpartition("\n")[2]
    if message.media and perceived and (message.media[0].is_voice or perceived.startswith(SENDS)):
        message = replace(message, text=f"{message.text}\n{perceived}".strip())  # only its caption is new
    if not ((text := in_play(message)) or message.media):
        delete(store, message.key)
        return
    if waiting:
        edited = replace(waiting, text=message.text, media=message.media, perceived=waiting.perceived and not is_new)
        store.inbox.rewrite(item, (as_overheard(edited) if state == "overheard" else edited).dump())
    store.quotes.edit(message.key, text)
    for said in heard:
        _clear_quotes(store, said, text)
    for line in {one.line for one in heard if not one.own}:
        store.lines.edit(line, text, lambda memory: says(text, memory))


def delete(store: Store, key: str) -> list[int]:
    """A person's words go for good. A reply only leaves the history, since the report should still see it.

    Returns the inbox's id of the message, if it was waiting.
    """
    store.quotes.edit(key, "")
    item, state, _ = store.inbox.find(key) or (0, "", "")
    if state in WAITING:
        store.inbox.settle([item], "expired")
    for message in store.lines.with_key(key):
        if message.own:
            store.lines.undo([message.line])
        else:
            _clear_quotes(store, message, "")
            store.lines.delete(message.line)
    return [item] if state in WAITING else []


def take_the_place_of_original(store: Store, proxied: Incoming) -> bool:
    """False if the original has had its answer, so that this must not get another."""
    _, state, _ = store.inbox.find(proxied.stands_for) or (0, "", "")
    if state in ("", *WAITING, "expired"):
        delete(store, proxied.stands_for)
        return True
    for line in {one.line for one in store.lines.with_key(proxied.stands_for)}:
        store.lines.repost(line, proxied.key, proxied.sender_name)
    store.inbox.add(proxied.key, proxied.place.chat, proxied.sender, "merged")
    return False


def _clear_quotes(store: Store, message: Message, kept: str) -> None:
    """The notes on later replies may quote the sentences that it loses."""
    if lost := own_sentences([message.text]) - own_sentences([kept]):
        store.replies.clear_traces(
            message.conversation_id, message.id, lambda trace: any(map(" ".join(words(trace)).__contains__, lost))
        )

"""Which waiting messages get one reply between them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from bot.messages import Incoming
from storage.repositories.queues import Received, Settled
from storage.store import Store


@dataclass(frozen=True)
class Burst:
    """Waiting messages that get one reply between them."""

    items: tuple[Received, ...]
    messages: tuple[Incoming, ...]
    followed: bool = False  # by other messages that wait

    @property
    def last(self) -> Incoming:
        return self.messages[-1]

    @property
    def received_at(self) -> float:
        return self.items[-1].received_at

    @property
    def attempts(self) -> int:
        """More than none if the bot has stopped in the middle of answering it."""
        return max(item.attempts for item in self.items)

    @property
    def awaits_perceiving(self) -> bool:
        return any(message.awaits_perceiving for message in self.messages)

    def most_tried(self) -> "Burst":
        keys = {one.key for item, one in zip(self.items, self.messages, strict=True) if item.attempts == self.attempts}
        return self.only(lambda message: message.key in keys)

    def only(self, wanted: Callable[[Incoming], bool]) -> "Burst":
        kept = [(item, message) for item, message in zip(self.items, self.messages, strict=True) if wanted(message)]
        return Burst(tuple(item for item, _ in kept), tuple(message for _, message in kept))

    def is_unchanged(self, store: Store) -> bool:
        """Not once a message is edited or deleted, its sender is forgotten, or its group has a new id."""
        return set(self.items) <= set(store.inbox.waiting("turn", self.last.place.chat))

    def settle(self, store: Store, state: Settled) -> bool:
        """False if it no longer needs an answer."""
        *earlier, last = (item.id for item in self.items)
        if (earlier and not store.inbox.are_waiting(earlier)) or not store.inbox.settle_turn(last, state):
            return False
        store.inbox.settle(earlier, "merged")
        return True


def next_burst(store: Store, chat: str) -> Burst | None:
    """The oldest waiting message, with those that follow on from it in its thread. A cue goes first, and alone."""
    loaded = ((item, Incoming.load(item.payload)) for item in store.inbox.waiting("turn", chat))
    waiting = [(item, replace(one, place=replace(one.place, chat=chat))) for item, one in loaded]  # it may have moved
    burst = [(item, message) for item, message in waiting if message.cue][:1]
    for item, message in () if burst else waiting:
        if not burst or message.place == burst[0][1].place:
            # Someone who asked the character gets their own answer; chatter can be answered together.
            if burst and _author(message) != _author(burst[-1][1]) and any(one.addressed for _, one in burst):
                break
            burst.append((item, message))
    if not burst:
        return None
    return Burst(tuple(item for item, _ in burst), tuple(message for _, message in burst), len(waiting) > len(burst))


def _author(message: Incoming) -> tuple[str, str]:
    return message.sender, message.sender_name

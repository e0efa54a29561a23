"""The chat commands as platforms offer them and as messages name them. What they do is in `bot.commands`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Generic, TypeVar

from bot.messages import Incoming

Run = TypeVar("Run")


class Role(IntEnum):
    USER = 0
    ADMIN = 1
    OWNER = 2


@dataclass(frozen=True)
class Option:
    """An argument, as Discord asks for it. Elsewhere arguments are typed in this order."""

    name: str
    description: str
    required: bool = False
    completes: str = ""  # persona or engine
    choices: tuple[str, ...] = ()
    pattern: str = ""  # tells it from the first argument where it is typed, unless its choices do
    offered: bool = True  # as opposed to one that only buttons and forms fill in


@dataclass(frozen=True)
class Entry(Generic[Run]):
    name: str  # two words for a subcommand
    summary: str
    run: Run
    role: Role = Role.USER
    options: tuple[Option, ...] = ()
    public: bool = False  # on Discord, the whole channel sees the answer
    personal: bool = False  # needs to know which person is asking
    slow: bool = False  # runs beside the messages that follow it
    starts_turn: bool = False  # so it counts against the limit on messages
    swaps: bool = False  # another persona, version or engine may speak after it
    takes_file: bool = False
    opens_form: bool = False
    in_place: bool = False  # its buttons change the message that they are on, and need no answer

    @property
    def offered(self) -> list[Option]:
        return [option for option in self.options if option.offered]

    @property
    def usage(self) -> str:
        words = ["|".join(option.choices) or option.name.upper() for option in self.offered]
        shown = [word if option.required else f"[{word}]" for word, option in zip(words, self.offered, strict=True)]
        return " ".join([f"/{self.name}", *shown])


class Menu(Generic[Run]):
    def __init__(self, entries: Iterable[Entry[Run]]) -> None:
        self._entries = {entry.name: entry for entry in entries}
        self.first_words = {name.split()[0] for name in self._entries}

    def __iter__(self) -> Iterator[Entry[Run]]:
        return iter(self._entries.values())

    def listed_for(self, role: Role) -> list[Entry[Run]]:
        return [entry for entry in self if entry.role <= role and entry.name != "claim"]

    def look_up(self, message: Incoming) -> tuple[Entry[Run] | None, str]:
        """The command that a message names, and its arguments."""
        name, args = message.command or ("", "")
        word, *rest = args.split(maxsplit=1) or [""]
        if subcommand := self._entries.get(f"{name} {word.lower()}"):
            return subcommand, "".join(rest)
        return self._entries.get(name), args


AnyMenu = Menu[Any]

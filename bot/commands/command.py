"""What a chat command is given, and what it gives back."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from enum import IntEnum

from bot.chat.choices import choices_in
from bot.chat.markup import inert
from bot.config.settings import ID_PATTERN
from bot.errors import UserError
from bot.messages import Button, File, Form, Incoming, Outgoing, Place, Voice
from bot.personas.library import persona_of
from bot.services import Services
from storage.repositories.personas import PersonaVersion
from storage.store import Store


class Role(IntEnum):
    USER = 0
    ADMIN = 1
    OWNER = 2


@dataclass(frozen=True)
class Call:
    message: Incoming
    args: str
    role: Role
    services: Services
    settle: Callable[[Store, "Answer"], None]  # marks the command as run, and posts its answer

    async def conclude(self, work: Callable[[Store], "Answer"]) -> "Answer":
        """Commits `work` together with its answer, so that no kill can make it run twice."""

        def job(store: Store) -> Answer:
            answer = work(store)
            if answer.form:  # it has changed nothing, and a form may have to be sent past the outbox
                return answer
            self.settle(store, answer)
            return replace(answer, is_posted=True)

        return await self.services.db.write(job)

    @property
    def place(self) -> Place:
        return self.message.place

    def person(self, typed: str) -> str:
        """The id of whoever is typed, or else replied to. Empty if there is neither."""
        if not typed:
            return quote.sender if (quote := self.message.quote) and not quote.own else ""
        user = f"discord:{mention[1]}" if (mention := re.fullmatch(r"<@!?(\d+)>", typed)) else typed.lower()
        if not re.match(ID_PATTERN, user) or " " in user:
            raise UserError("Give the user's id as /whoami prints it, such as telegram:123, or reply to their message.")
        return user

    def require_charge_of_chat(self, action: str) -> None:
        """A private chat is its user's own. A group is its admins'."""
        if not self.place.private and self.role < Role.ADMIN:
            raise UserError(f"Only this chat's admins can {action}. In a private chat with me, you can.")


@dataclass(frozen=True)
class Answer:
    text: str
    buttons: tuple[Button, ...] = ()
    file: File | None = None
    form: Form | None = None
    private: bool = False  # for the sender's eyes only
    quotes_others: bool = False
    marked: bool = False  # it holds a character's markup, and the rest of it is inert
    then: tuple[Outgoing, ...] = ()  # what characters say after it, for all to see
    is_posted: bool = False


Handler = Callable[[Call], Awaitable[Answer]]


@dataclass(frozen=True)
class Option:
    """An argument, as Discord asks for it. Elsewhere arguments are typed in this order."""

    name: str
    description: str
    required: bool = False
    completes: str = ""  # persona or engine
    choices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Command:
    name: str  # two words for a subcommand
    summary: str
    run: Handler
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
    def usage(self) -> str:
        words = ["|".join(option.choices) or option.name.upper() for option in self.options]
        shown = [word if option.required else f"[{word}]" for word, option in zip(words, self.options, strict=True)]
        return " ".join([f"/{self.name}", *shown])


def greeted(store: Store, before: str, version: PersonaVersion, call: Call, after: str = "") -> Answer:
    """In a server the character greets under its own name and avatar, which an answer to a command cannot have."""
    zone = choices_in(store, call.place.chat, call.services.settings).zone
    greeting = persona_of(version).greet(inert(call.message.sender_name), zone) or inert(f"Hello, I'm {version.name}.")
    if call.place.server:
        spoken = Outgoing(call.place, greeting, voice=Voice(version.name, version.id))
        return Answer(f"{before}{after}".strip(), then=(spoken,))
    return Answer(f"{inert(before)}{greeting}{inert(after)}", marked=True)


def in_transaction(body: Callable[[Store, Call], Answer]) -> Handler:
    """For a command that only needs the database. If it raises, it has changed nothing."""

    async def run(call: Call) -> Answer:
        return await call.conclude(lambda store: body(store, call))

    return run


def read_only(body: Callable[[Store, Call], Answer]) -> Handler:
    """For a command that changes nothing, and so need not hold up the replies that wait to be written."""

    async def run(call: Call) -> Answer:
        return await call.services.db.read(body, call)

    return run

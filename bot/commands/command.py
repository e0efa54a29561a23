"""What a chat command is given, and what it gives back."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace

from bot.actions import people
from bot.actions.rights import Actor
from bot.chat.choices import choices_in
from bot.config.settings import Settings
from bot.markup import inert
from bot.menu import Entry, Option
from bot.messages import Button, File, Form, Incoming, Outgoing, Place, Voice
from bot.personas.library import persona_of
from bot.services import Services
from storage.repositories.personas import PersonaVersion
from storage.store import Store

CONFIRM = Option("confirm", "", choices=("confirm",), offered=False)


@dataclass(frozen=True)
class Arguments:
    first: str = ""
    others: Mapping[str, str] = field(default_factory=dict)  # by their options' names
    body: str = ""  # a form's text


@dataclass(frozen=True)
class Call:
    message: Incoming
    arguments: Arguments
    actor: Actor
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
    def args(self) -> str:
        return self.arguments.first

    @property
    def place(self) -> Place:
        return self.message.place

    @property
    def settings(self) -> Settings:
        return self.services.settings

    def option(self, name: str) -> str:
        return self.arguments.others.get(name, "")

    def person(self) -> str:
        """The id of whoever is typed, or else replied to. Empty if there is neither."""
        if self.args:
            return people.person(self.args)
        return quote.sender if (quote := self.message.quote) and not quote.own else ""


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
Command = Entry[Handler]


def greeting_of(store: Store, version: PersonaVersion, call: Call) -> str:
    return persona_of(version).greet(inert(call.actor.name), choices_in(store, call.place.chat, call.settings).zone)


def greeted(store: Store, before: str, version: PersonaVersion, call: Call, after: str = "") -> Answer:
    """In a server the character greets under its own name and avatar, which an answer to a command cannot have."""
    greeting = greeting_of(store, version, call) or inert(f"Hello, I'm {version.name}.")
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

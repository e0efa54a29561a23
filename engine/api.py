"""All that the bot sees of the engine: plain, serialisable values and one async interface."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

Outcome = Literal["unchecked", "clean", "repaired", "watched"]
Filtering = Literal["strict", "swearing", "off"]
Guarding = Literal["on", "watch", "off"]
# Why a draft was stopped, and what else was done to the model's words.
FaultKind = Literal[
    "conflict", "borrowed", "guessed", "filter", "assistant", "refusal", "repeat", "narrated", "strayed", "silence"
]
Change = FaultKind | Literal["thoughts", "debris", "tidied", "length", "cut_off"]
Habit = Literal["other", "assistant"]  # it took on someone else's life, or dropped the character
ReplyLength = Literal["", "short", "medium", "long"]
Show = Callable[[str], None]  # is given the reply so far, each time that a sentence has passed and more will follow


@dataclass(frozen=True)
class Prose:
    """What gives a character its voice, as its author wrote it."""

    description: str = ""
    scenario: str = ""
    examples: str = ""
    system_prompt: str = ""  # in place of ours, which `{{original}}` stands for
    post_history: str = ""
    role_play: bool = False  # it acts as well as speaks
    states: frozenset[str] = frozenset()  # the facts that were taken from it, and need not be said again
    lore: tuple[str, ...] = ()  # entries that every prompt holds, most important first
    greeting_lore: tuple[str, ...] = field(default=(), repr=False)  # entries that its greeting fires


@dataclass(frozen=True)
class Character:
    name: str
    facts: tuple[str, ...]
    style: str = ""
    lore: tuple[str, ...] = ()  # entries without keys, which recall finds by their meaning
    prose: Prose = Prose()
    reply_length: ReplyLength = ""  # empty follows the chat


@dataclass(frozen=True)
class Turn:
    text: str
    own: bool = False  # said by the character
    author: str = ""  # who else said it
    user: str = ""  # tells apart two people of one name
    lore: tuple[str, ...] = field(default=(), repr=False)  # entries that had fired once it was said
    day: str = field(default="", repr=False)  # its date, in words
    seam: bool = field(default=False, repr=False)  # a later request's history may begin here


def alternating(texts: Sequence[str]) -> tuple[Turn, ...]:
    """The turns of two speakers, of which the last is the other person's."""
    return tuple(Turn(text, own=(len(texts) - position) % 2 == 0) for position, text in enumerate(texts))


@dataclass(frozen=True)
class Memory:
    text: str
    about: str = ""  # the id of the user who said it of themselves; empty for the character
    name: str = ""  # what that user is called


@dataclass(frozen=True)
class Found:
    """Something that was said earlier, and that may bear on the message."""

    turn: Turn
    age: str  # such as "3 days ago"
    position: int  # in its conversation
    relevance: float  # how far it stands out from the rest, in standard deviations
    before: str = ""  # the other side's turn that it answered
    is_memory: bool = False


@dataclass(frozen=True)
class ReplyRequest:
    engine: str
    character: Character
    history: tuple[Turn, ...]  # ends with the message to answer
    conversation: int = 0  # seeds the choice of distractors, so that they stay the same
    sender: str = "user"
    group: bool = False
    memories: tuple[Memory, ...] = ()
    cued_lore: tuple[str, ...] = ()  # entries that the chat's keys have fired, most important first
    found: tuple[Found, ...] = ()  # by searching the whole conversation, the most relevant first
    pins: tuple[Memory, ...] = field(default=(), repr=False)
    summary: str = field(default="", repr=False)  # of what came before `history`
    clock: str = field(default="", repr=False)  # the date and time, and how long the chat has been quiet
    leaving: int = field(default=0, repr=False)  # how many of the first turns the next request's history will lack
    attempt: int = 0  # counts the times that this message was asked again
    barred: tuple[str, ...] = field(default=(), repr=False)  # engines that may not stand in, as when a cap is reached
    filter: Filtering = "off"
    guard: Guarding = "on"
    length: ReplyLength = field(default="", repr=False)  # the chat's own, which goes before the character's
    begun: str = field(default="", repr=False)  # an earlier reply to the same message, which this one goes on with
    plays: str = field(default="", repr=False)  # who the sender plays, in their own words
    authors_note: str = field(default="", repr=False)
    castmates: tuple[Character, ...] = field(default=(), repr=False)  # the scene's other characters
    players: tuple[Character, ...] = field(default=(), repr=False)  # the parts that people play in a group
    pictures: tuple[str, ...] = field(default=(), repr=False)  # that came with the message, as JPEG in base64


@dataclass(frozen=True)
class Reply:
    text: str
    first_draft: str
    outcome: Outcome = "unchecked"
    conflict: str = ""  # the sentence that the first draft went against
    denied: str = ""  # the fact that the message's premise went against
    recalled: tuple[str, ...] = ()
    confidence: float | None = None  # the listener's final belief in the speaker's own world, if there was another
    learned: tuple[Memory, ...] = ()
    replaced: tuple[Memory, ...] = ()
    timings: dict[str, float] = field(default_factory=dict)  # seconds by stage
    uncertainty: float | None = None  # the mean variance of a UA-CVAE's prior
    changes: tuple[Change, ...] = ()  # empty if it is the first draft, to the letter
    stand_in: str = ""  # the engine that wrote it, if the one that was asked failed
    trouble: str = ""  # why that one failed


@dataclass(frozen=True)
class Usage:
    """What one draft took, whether or not a reply came of it."""

    engine: str
    prompt_tokens: int
    reply_tokens: int
    is_check: bool = False  # a checker's answer, and no draft


Spend = Callable[[Usage], None]


@dataclass(frozen=True)
class ScoreRequest:
    character: Character
    history: tuple[Turn, ...]
    reply: str
    said: tuple[str, ...] = ()  # lasting things that it had said of itself before
    group: bool = False
    checker: str = ""  # the engine that settles a doubt


@dataclass(frozen=True)
class Score:
    c: int | None  # None for a reply that is not in English, as the next two are
    ue: int | None
    ue_pairs: int | None
    contradiction: float
    flagged: bool
    against: str | None  # the fact or earlier sentence that a flagged reply conflicts with
    against_fact: bool = False
    sure: bool = False  # the guard would have stopped it
    habit: Habit | None = None
    usage: tuple[Usage, ...] = ()  # the checker's


@dataclass(frozen=True)
class Written:
    """What an engine wrote as itself."""

    text: str
    usage: tuple[Usage, ...] = ()


class Engines(Protocol):
    async def load(self, name: str) -> str:
        """Make an engine ready to reply, and say what it runs on."""

    async def prepare(self, name: str, character: Character, greeting: str) -> None:
        """Compute a character's prompt, so that no reply has to. `greeting` is left empty if it names its reader."""

    async def reply(self, request: ReplyRequest, show: Show | None = None, spend: Spend | None = None) -> Reply: ...

    async def anticipate(self, request: ReplyRequest) -> None:
        """Read this history while idle. It is not answered. If it ends with a person's message, that soon will be."""

    async def concern(self, message: str, subjects: Sequence[Sequence[str]]) -> list[float]:
        """For each set of sentences, the cosine of the one that is nearest to the message in meaning."""

    async def embed(self, texts: Sequence[str], urgent: bool) -> list[str]:
        """Each one's vector for searching, packed as text. Unless that is `urgent`, live turns go first."""

    async def summarise(self, name: str, summary: str, turns: Sequence[Turn]) -> Written:
        """The summary with these turns folded into it, as engine `name` writes it. Live turns go first."""

    async def describe(self, name: str, picture: str) -> Written:
        """What the picture shows, which is a JPEG in base64. No text if engine `name` cannot see."""

    async def read_facts(self, name: str, character: Character) -> tuple[str, ...]:
        """The facts that the character's description bears out, as engine `name` writes them. Live turns go first."""

    async def score(self, requests: Sequence[ScoreRequest]) -> list[Score | None]:
        """Waits for live turns to finish first. A reply in a language that the reader lacks gets None."""

    async def judge_version(self) -> str: ...

    async def forget(self, conversations: Sequence[int] | None = None) -> None:
        """Drop every cache that was made from the text of these conversations, or of any."""

    def stalled_seconds(self) -> float:
        """How long its present step has taken, unless that is loading an engine."""

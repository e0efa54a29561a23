"""All that a writer is told for one reply, and what it gives back."""

from dataclasses import dataclass, field, replace

from engine.api import Character, FaultKind, Memory, Prose, ReplyLength, ReplyRequest, Turn

ASKER = "The user"  # opens a note on whoever wrote the message


@dataclass(frozen=True)
class Scene:
    name: str
    facts: tuple[str, ...]  # most important first: the last are dropped when room runs out
    history: tuple[Turn, ...]
    style: str = ""
    group: bool = False
    recalled: tuple[str, ...] = ()  # what the character knows of itself that bears on the message
    notes: tuple[str, ...] = ()  # what it knows of other people
    correcting: bool = False  # the message gets the first of `recalled` wrong
    reminding: str = ""  # a fact that the writer is asked to remind them of, in place of reading their message
    lore: tuple[str, ...] = ()  # entries about its world that bear on the chat, most important first
    described: tuple[str, ...] = field(default=(), repr=False)  # the description's sentences nearest the message
    back_to_english: bool = False  # after turns in another language
    prose: Prose = field(default_factory=Prose)
    reply_length: ReplyLength = ""
    chats_length: ReplyLength = ""  # goes before that
    fault: FaultKind | None = None  # what stopped the last draft
    stopped: str = ""  # its sentence
    begun: str = ""  # the reply so far, which the writer goes on from
    must_go_on: bool = False  # even if that could stand as it is
    signed: bool = False  # the reply is opened with the character's name, so that it cannot open with another's
    plays: str = ""  # who the last speaker plays
    authors_note: str = ""
    castmates: tuple[str, ...] = ()  # their names
    conversation: int = 0
    pins: tuple[Memory, ...] = ()
    summary: str = ""
    clock: str = ""
    pictures: tuple[str, ...] = field(default=(), repr=False)  # for a writer that can see
    instruction: str = ""  # stands in for the character, when the model is set a task


@dataclass(frozen=True)
class Draft:
    text: str  # what follows `Scene.begun`, so far
    ended: bool = False
    cut_off: bool = False  # it ended for lack of room
    thought: bool = False  # the model's thoughts were taken out of it
    confidence: float | None = None  # the listener's belief in the character's own world, if there was another
    uncertainty: float | None = None
    tokens: int = 0  # where the writer counts them as it goes


def scene_of(character: Character, history: tuple[Turn, ...]) -> Scene:
    return Scene(
        character.name,
        character.facts,
        history,
        character.style,
        prose=character.prose,
        reply_length=character.reply_length,
    )


def scene_for(request: ReplyRequest) -> Scene:
    """Before anything is recalled."""
    return replace(
        scene_of(request.character, request.history),
        group=request.group,
        conversation=request.conversation,
        lore=request.cued_lore,
        chats_length=request.length,
        plays=request.plays,
        pins=request.pins,
        summary=request.summary,
        clock=request.clock,
        pictures=request.pictures,
        authors_note=request.authors_note,
        castmates=tuple(castmate.name for castmate in request.castmates),
    )


def task(instruction: str, text: str) -> Scene:
    return Scene("", (), (Turn(text),), instruction=instruction)

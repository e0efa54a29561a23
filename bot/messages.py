"""Messages as they cross between the platforms and the rest of the bot."""

import re
import time
from dataclasses import dataclass, field, replace

from pydantic import TypeAdapter

from bot.markup import inert

# A group has moved on from a message that reaches the bot this late. A private chat is answered however late.
GROUP_EXPIRY_SECONDS = 600
UNKNOWN_PREVIEW = "?"  # the handle on one that may or may not have arrived
MENTION = "\ufdd0"  # no text has this. It stands for a mention of the bot, until it is known who speaks in the chat
_COMMAND = re.compile(r"/([A-Za-z][\w-]*)(?:\s+(.*))?", re.DOTALL)


@dataclass(frozen=True)
class Place:
    chat: str  # such as telegram:-100123; a private chat has its user's id
    private: bool
    thread: str = ""
    server: str = ""
    address: str = field(default="", compare=False)  # the platform's own id for a private chat, if it has one
    title: str = field(default="", compare=False)  # a group's or a channel's

    @property
    def platform(self) -> str:
        return self.chat.partition(":")[0]

    @property
    def scope(self) -> str:
        """Where a choice that is made here holds."""
        return f"{self.chat}/{self.thread}" if self.thread else self.chat


@dataclass(frozen=True)
class Attachment:
    name: str
    size: int
    reference: str  # what the platform needs to download it


@dataclass(frozen=True)
class Media:
    """A voice note or a picture, which is still on the platform."""

    is_voice: bool
    file: Attachment
    seconds: float = 0  # as its sender claims
    source: str | None = None  # the first sender's name, if it was forwarded


@dataclass(frozen=True)
class Quote:
    """The message that another one replies to."""

    text: str
    author: str
    own: bool
    key: str = ""
    sender: str = ""


@dataclass(frozen=True)
class Cue:
    """Asks for a reply to a message that is in the history already. Its numbers are messages' ids."""

    prompt: int
    redo: int = 0  # the reply that this one is another version of
    begun: str = ""  # what it goes on from
    then: tuple[int, ...] = ()  # the same message in the conversations of those who answer next
    banter: int = 0  # how often castmates may still answer each other


@dataclass(frozen=True)
class Incoming:
    key: str  # the same each time that the platform delivers this message
    place: Place
    sender: str
    sender_name: str
    text: str  # once its media are perceived, what they hold is its last line
    message_id: str = ""
    addressed: bool = True
    mentioned: bool = False
    calls_aside: bool = False  # its ((asides)) are meant for the bot
    admin: bool = False  # of this chat; looked up for commands only
    anonymous: bool = False  # `sender` is a chat that several people can write as
    whispers: bool = False  # an answer here can be shown to the sender alone
    quote: Quote | None = None
    attachment: Attachment | None = None
    media: tuple[Media, ...] = ()
    perceived: bool = False
    only_for_risk: bool = False  # a voice note that is too late or too fast for a reply, but may be a cry for help
    album: str = ""  # shared by the messages of one
    sent_at: float = field(default_factory=time.time)  # by this machine's clock, however wrong that is
    attempt: int = 0
    cue: Cue | None = None  # in place of any text
    options: tuple[tuple[str, str], ...] = ()  # a command's, by name, where the platform asks for each apart
    pressed: bool = False  # it came from a button
    proxied: bool = False  # `sender_name` is a part that someone plays, which a program such as PluralKit posts under
    stands_for: str = ""  # the key of the message that it was typed as
    suspects: tuple[str, ...] = ()  # who may have typed it, where a proxy's post cannot be traced to one message

    @property
    def command(self) -> tuple[str, str] | None:
        """The command's name in lower case, and its arguments."""
        match = _COMMAND.fullmatch(self.text.strip())
        return (match[1].lower(), match[2] or "") if match else None

    @property
    def awaits_perceiving(self) -> bool:
        return bool(self.media) and not (self.perceived or self.command or self.cue)

    @property
    def expired(self) -> bool:
        return not self.place.private and time.time() - self.sent_at > GROUP_EXPIRY_SECONDS

    def well_formed(self) -> "Incoming":
        """JSON can carry half of a surrogate pair, which no file, database or model takes."""
        quote, file = self.quote, self.attachment
        return replace(
            self,
            place=replace(self.place, title=_well_formed(self.place.title).replace("\0", "")),
            text=_well_formed(self.text),
            sender_name=_well_formed(self.sender_name),
            options=tuple((name, _well_formed(value)) for name, value in self.options),
            quote=replace(quote, text=_well_formed(quote.text), author=_well_formed(quote.author)) if quote else None,
            attachment=replace(file, name=_well_formed(file.name)) if file else None,
            media=tuple(replace(one, source=one.source and _well_formed(one.source)) for one in self.media),
        )

    def dump(self) -> str:
        return _INCOMING.dump_json(self).decode()

    @staticmethod
    def load(payload: str) -> "Incoming":
        return _INCOMING.validate_json(payload)


@dataclass(frozen=True)
class Button:
    """Pressing it sends `command`, which is checked like one that was typed."""

    label: str
    command: str


@dataclass(frozen=True)
class File:
    name: str
    content: str


@dataclass(frozen=True)
class Form:
    """Text to edit and send back, on the lines after `command`."""

    title: str
    command: str
    text: str


@dataclass(frozen=True)
class Voice:
    name: str
    version_id: int
    signs: bool = False  # it has castmates, so its name must show even where the platform shows only the bot's

    @property
    def signature(self) -> str:
        return f"**{inert(self.name)}:** " if self.signs else ""


@dataclass(frozen=True)
class Outgoing:
    place: Place
    text: str
    reply_to: str = ""
    voice: Voice | None = None  # set when the character speaks, and not the bot
    only_for: str = ""  # the one user who may see it
    buttons: tuple[Button, ...] = ()
    file: File | None = None
    form: Form | None = None
    marked: bool = False  # the bot's own text holds a character's markup, and the rest of it is inert
    replaces: str = ""  # the platform's handle on a preview. With no text, the preview is deleted
    outcome: str = ""  # of a reply's check
    key: str = ""  # the same each time that it is sent again, and 25 characters at most
    line: int = 0  # what it says in the history
    part: int = 0
    rewrites: bool = False  # it takes the place of what was sent for that line before
    aloud: str = ""  # a voice's name: the text is sent as a voice message
    quiet: bool = False  # small, and with no notification, as far as the platform allows

    @property
    def signed_text(self) -> str:
        return self.text and f"{self.voice.signature if self.voice else ''}{self.text}"

    @property
    def has_markup(self) -> bool:
        return self.marked or self.voice is not None

    def dump(self) -> str:
        return _OUTGOING.dump_json(self).decode()

    @staticmethod
    def load(payload: str) -> "Outgoing":
        return _OUTGOING.validate_json(payload)


def _well_formed(text: str) -> str:
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


_INCOMING = TypeAdapter(Incoming)
_OUTGOING = TypeAdapter(Outgoing)

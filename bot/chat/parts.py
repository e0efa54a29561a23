"""People in a scene: who they play, and what they say outside it."""

import re
import zlib
from dataclasses import replace

from bot.messages import MENTION, Incoming
from bot.platforms.extras import PICTURE, UNHEARD
from storage.repositories.conversations import Message
from storage.store import Store

_ASIDE = re.compile(rf'(?<![^\s*".!?”])\(\((?=\s*[\w{MENTION}]).*?(?:\)\)+|\Z)', re.DOTALL)  # and not a sad face
_NAME = re.compile(r"(\w[\w'’. -]{0,31}?)(?: *[,:;(]| [-–—] |[.!]?$)")
_NAME_WORDS = 4
_NO_NAME = ("a", "an", "i", "i'm", "i’m", "im", "my", "your", "just", "some", "someone")


def in_play(message: Incoming) -> str:
    """In a group, `((asides))` are for the other players, unless they call the bot."""
    return message.text if message.place.private or message.calls_aside else without_asides(message.text)


def without_asides(text: str) -> str:
    return re.sub(" {2,}", " ", _ASIDE.sub("", text)).strip()


def asides_in(text: str) -> str:
    return " ".join(_ASIDE.findall(text))


def as_overheard(message: Incoming) -> Incoming:
    """With no more than a scene needs. What it quotes is someone else's, whom /forget could not reach there."""
    unperceived = f"\n{UNHEARD if message.media[0].is_voice else PICTURE}" if message.awaits_perceiving else ""
    return replace(message, text=in_play(message) + unperceived, quote=None, attachment=None, perceived=True)


def name_in(part: str) -> str:
    """ "Kael, a knight" is played as Kael. "A knight" has no name."""
    words = found[1].split() if (found := _NAME.match(part)) else []
    return " ".join(words) if 0 < len(words) <= _NAME_WORDS and words[0].lower() not in _NO_NAME else ""


def played_name(store: Store, message: Incoming) -> str:
    """Empty for someone who speaks as themselves."""
    if message.proxied:
        return message.sender_name
    return name_in(store.stages.note(message.place.chat, message.place.thread, message.sender))


def speaker_of(message: Message) -> str:
    """Whose memories it makes. Each part that a person plays has its own, under an id that does not spell its name."""
    if message.kind in ("played", "castmate"):
        return f"{message.user_id}#{zlib.crc32(message.author.encode()):x}"
    return message.user_id

"""Words for what a message carries beside its text. They are actions, so none becomes a memory of its sender."""

import re
from collections.abc import Sequence

from bot.messages import MENTION
from engine.text import as_name

BARE_MENTION = "Hello!"
SENDS = "*sends "  # opens whatever is said of a picture
PICTURE = "*sends a picture, which you cannot see*"
UNHEARD = "*sends a voice note, which you cannot hear*"


def with_mentions_marked(mention: str, text: str) -> tuple[str, bool]:
    """And whether it had any. `mention` is a pattern. One that stands outside the sentences only calls the bot."""
    is_mentioned = bool(re.search(mention, text := text.replace(MENTION, "")))
    text = re.sub(rf"\A(?:\s*{mention}[,:]? ?)+|(?<=[.!?*\"”)\n]) ?{mention}\s*\Z", "", text)
    return re.sub(f" ?{mention}", "", text) if text.startswith("/") else re.sub(mention, MENTION, text), is_mentioned


def forward(text: str, author: str = "") -> str:
    said = " ".join(text.replace("*", " ").split())
    source = as_name(author.replace("*", " ")) or "someone else"
    return f"*forwards a message from {source}: {said}*" if said else ""


def sticker(meaning: str) -> str:
    """`meaning` is its emoji, or its name."""
    return f"*sends a sticker: {meaning.replace('*', '').strip() or 'a wordless one'}*"


def pictures(descriptions: Sequence[str], unseen: int = 0) -> str:
    """An empty description is of a picture that could not be seen."""
    shown = [" ".join(one.replace("*", " ").split()) for one in descriptions]
    said = [f"*sends a picture, which you can see: {one}*" if one else PICTURE for one in dict.fromkeys(shown)]
    return " ".join([*said, *[f"*sends {unseen} more, which you do not look at*"] * bool(unseen)])


def is_picture(kind: str | None) -> bool:
    """By its media type."""
    return (kind or "").startswith("image/")

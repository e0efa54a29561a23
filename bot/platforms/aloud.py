"""What a voice says of a reply."""

import re

from bot.markup import without_escapes
from engine.code_spans import CODE
from engine.text import sentences, without_actions

MAX_CHARACTERS = 2500  # about three minutes
_UNSAID = re.compile(r"https?://\S+|:\w+:|[*_#>|~`\U0001F000-\U0001FAFF\u2600-\u27BF]")


def to_be_said(reply: str, voice: str) -> str:
    """Without actions, code, links and emoji. Empty if that leaves nothing, or an English voice would mangle it."""
    from engine.reader.language import is_foreign

    unmarked = _UNSAID.sub(" ", without_actions(without_escapes(CODE.sub(" ", reply)).replace("**", "")))
    said = ""
    for sentence in sentences(unmarked):
        if len(said) + len(sentence) > MAX_CHARACTERS:
            break
        said += f" {sentence}"
    is_unsayable = not any(map(str.isalnum, said)) or (voice.startswith("en_") and is_foreign(said))
    return "" if is_unsayable else " ".join(said.split())

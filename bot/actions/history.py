"""Bringing in a chat from another program."""

import time
from dataclasses import astuple, dataclass, replace

from bot.actions.rights import Actor, require_owner
from bot.chat.choices import choices_in
from bot.config.settings import Settings
from bot.errors import UserError
from bot.personas import library
from bot.personas.chat_logs import read_chat_log
from storage.store import Store

SECONDS_A_DAY = 86_400


@dataclass(frozen=True)
class BroughtIn:
    character: str
    messages: int
    hidden: int  # left out, as the expired ones are
    expired: int


def bring_in(
    store: Store, actor: Actor, file: tuple[str, bytes], persona: str, chat: str, settings: Settings
) -> BroughtIn:
    """It goes before whatever was said in that private chat."""
    require_owner(actor, "bring in a chat")
    version, now = library.find(store, persona), time.time()
    if not chat.startswith("terminal:") and not store.chats.is_known_as_private(chat):
        raise UserError(f"{chat} has no private chat with the bot. Have them write to it first, and check the id.")
    log = read_chat_log(*file, choices_in(store, chat, settings).zone, now)
    days = settings.privacy.retention_days
    kept = [one for one in log.messages if not days or one.at >= now - days * SECONDS_A_DAY]
    if not kept:
        raise UserError(f"All of {file[0]} is older than privacy.retention_days, and would be deleted at once.")
    store.users.ensure(chat)
    store.chats.ensure(chat, private=True)
    conversation = store.conversations.open(chat, "", version.persona_id)
    if store.lines.with_key(key := f"import:{conversation}:{log.key}"):
        raise UserError(f"{file[0]} is in that chat already.")
    named = (replace(one, author=one.author or (version.name if one.own else "User")) for one in kept)
    store.conversations.put_before(conversation, chat, list(map(astuple, named)), key)
    return BroughtIn(version.name, len(kept), log.hidden, len(log.messages) - len(kept))

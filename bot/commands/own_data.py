"""What is kept about a user: reading it, taking a copy, and deleting it."""

import asyncio
import json
import re

from bot.actions import people
from bot.commands.about import where_media_go, where_words_go
from bot.commands.command import Answer, Call, Command
from bot.errors import UserError
from bot.messages import Button, File

MAX_EXPORT_BYTES = 9 * 2**20  # under Discord's limit for a file
NOT_FOLLOWED = "In a group, messages that are not for me are not kept, unless its admins turn /follow on."
FOLLOWED = (
    "This chat's admins have turned /follow on, so recent messages here that are not for me are kept too: for about "
    "two hours, or for as long as they are in the scene that a character reads."
)
PROXIES = (
    " It covers a PluralKit or Tupperbox post if I saw you type it. If I did not, I cannot tell that it is yours: "
    "delete the post, and it leaves my history too."
)
NOT_YET = (
    "I have deleted your messages, but a file on my side that I cannot change right now may still hold some of your "
    "words. I will keep trying until it is clear. Send /forget again later to check."
)


async def privacy(call: Call) -> Answer:
    settings = call.services.settings
    days, engine = settings.privacy.retention_days, await call.services.db.read(call.services.engine_name)
    quoted = "can quote private chats too" if settings.reports.quote_private_chats else "never quote private chats"
    follows = (await call.services.db.read(lambda store: store.chats.manner(call.place.chat))).follows
    return Answer(
        "What is kept: your id and display name, the messages that I answer and those that they reply to, "
        "my replies and their scores, what you tell a character about yourself or pin, and what is derived from those "
        "for searching and summarising. "
        f"{FOLLOWED if follows else NOT_FOLLOWED}\n\n"
        "Who can read it: whoever runs this bot. "
        f"Chat text in its database is {'encrypted' if call.services.db.encrypted else 'not encrypted'}. "
        f"Reports sent to the bot's owners, and to a group's own admins, quote some exchanges; they {quoted}. "
        f"{where_words_go(settings, engine)} {where_media_go(settings, engine)}\n\n"
        f"For how long: {f'{days} days' if days else 'until you send /forget'}. What you delete or edit stays in the "
        "bot's backups until /forget, or until they are replaced.\n\n"
        "/memory lists what a character remembers, /export sends you your data, and /forget deletes it. /forget "
        "cannot call back messages on the platform itself, reports that were already sent, copies that the owner "
        "keeps elsewhere, "
        "or your words where a reply to someone else repeated them."
        f"{PROXIES if call.place.platform == 'discord' else ''}"
    )


async def export(call: Call) -> Answer:
    data = await call.services.db.read(people.export, call.actor)
    part = int(call.args) if re.fullmatch(r"[1-9]\d{0,3}", call.args) else 1
    parts = await asyncio.to_thread(_in_parts, data["messages"])
    if part > len(parts):
        raise UserError(f"Your export has only {len(parts)} part(s). Send /export for the first.")
    content = json.dumps(data | {"messages": parts[part - 1]}, ensure_ascii=False, indent=1)
    more = (Button("Next part", f"/export {part + 1}"),) if part < len(parts) else ()
    text = (
        "Here is everything that is kept about you." if len(parts) == 1 else f"Your data, part {part} of {len(parts)}."
    )
    return Answer(text, more, File("staytrue-export.json", content), private=True)


async def forget(call: Call) -> Answer:
    if call.args.lower() != "confirm":
        return Answer(
            "This deletes your messages in every chat, the replies to them, and all that was remembered or scored "
            "from them. It cannot be undone. Go on?",
            (Button("Yes, forget me", "/forget confirm"),),
            private=True,
        )
    is_gone = await people.erase(call.services, call.actor, call.actor.id)
    return Answer("Done. I have forgotten you." if is_gone else NOT_YET, private=True)


def _in_parts(messages: list[object]) -> list[list[object]]:
    parts: list[list[object]] = [[]]
    size = 0
    for message in messages:
        size += (length := len(json.dumps(message, indent=4)))
        if size > MAX_EXPORT_BYTES:
            parts.append([])
            size = length
        parts[-1].append(message)
    return parts


COMMANDS = [
    Command("privacy", "See what is kept about you, and who can read it", privacy),
    Command("export", "Get a copy of your data", export, personal=True, slow=True),
    Command("forget", "Delete everything that is kept about you", forget, personal=True, slow=True),
]

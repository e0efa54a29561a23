"""A Discord message as the character hears it."""

import re
from datetime import UTC, datetime

import discord

from bot.messages import Attachment, Media
from bot.platforms import extras


def readable(message: discord.Message, own_id: int, *, is_answer: bool) -> tuple[str, bool]:
    """Its words, and whether it mentions the bot or a role that it holds. `is_answer` if it is for the bot anyway."""
    me = message.guild and message.guild.me
    roles = "".join(f"|&{role.id}" for role in (me.roles if me else ()) if not role.is_default())
    text, mentions = extras.with_mentions_marked(f"<@(?:!?{own_id}{roles})>", message.content)
    text = _with_names(text, message)
    if message.message_snapshots:
        text = f"{text} {extras.forward(_with_names(message.message_snapshots[0].content, message))}".strip()
    if message.stickers and (text or mentions or is_answer):
        text = f"{text} {extras.sticker(message.stickers[0].name)}".strip()
    return text or (extras.BARE_MENTION if mentions and not media_of(message) else ""), mentions


def media_of(message: discord.Message) -> tuple[Media, ...]:
    """A forward does not say whose it was."""
    files: list[tuple[discord.Attachment, str | None]] = [(file, None) for file in message.attachments]
    files += [(file, "") for snapshot in message.message_snapshots for file in snapshot.attachments]
    return tuple(
        Media(is_voice, Attachment("", file.size, file.url), file.duration or 0, source)
        for file, source in files
        if (is_voice := file.duration is not None and file.waveform is not None) or extras.is_picture(file.content_type)
    )


def _with_names(text: str, message: discord.Message) -> str:
    names = {
        str(one.id): getattr(one, "display_name", one.name)
        for one in (*message.mentions, *message.role_mentions, *message.channel_mentions)
    }
    text = re.sub(r"<(?:@[!&]?|#)(\d+)>", lambda match: names.get(match[1], "someone"), text)
    text = re.sub(r"<t:(\d{1,11})(?::\w)?>", _as_date, text)
    return re.sub(r"<a?(:\w+:)\d+>", r"\1", text).strip()


def _as_date(stamp: re.Match[str]) -> str:
    when = datetime.fromtimestamp(int(stamp[1]), UTC)
    return f"{when:%A} {when.day} {when:%B %Y, %H:%M} UTC"

"""Reads a Telegram update as an incoming message."""

import re

import telegram as tg

from bot.messages import Attachment, Incoming, Media, Place, Quote
from bot.platforms import extras
from engine.senses.formats import PICTURE_SIDE


def translate(update: tg.Update, me: tg.User) -> Incoming | None:
    """None for what the bot never answers: other bots and service messages."""
    if (press := update.callback_query) and press.message and (press.data or "").startswith("/"):
        sender = press.from_user
        key = f"telegram:press:{press.id}"
        who = f"telegram:{sender.id}", sender.first_name
        return Incoming(key, _place(press.message), *who, press.data or "", pressed=True)
    message = update.message or update.edited_message
    if not message or message.is_automatic_forward or not (message.text or message.effective_attachment):
        return None
    # With `sender_chat`, `from` is a placeholder that every anonymous sender shares.
    author = message.sender_chat or message.from_user
    if not author or (isinstance(author, tg.User) and author.is_bot):
        return None
    text = message.text or message.caption or ""
    if (suffix := re.match(r"/\w+@(\w+)", text)) and suffix[1].lower() != str(me.username).lower():
        return None
    text, mentioned = _without_mention(message, text, me)
    quote = _quote(message, me)
    addressed = message.chat.type == tg.Chat.PRIVATE or mentioned or bool(quote and quote.own)
    if (source := _forwarded_from(message, author)) is not None:
        text = extras.forward(text, source)
    if message.sticker and addressed:
        text = extras.sticker(message.sticker.emoji or "")
    document, media = message.document, _media(message, source)
    return Incoming(
        key=key_of(me.id, message.chat_id, message.message_id),
        place=_place(message),
        sender=f"telegram:{author.id}",
        sender_name=_name(author),
        text=text or (extras.BARE_MENTION if mentioned and not media else ""),
        message_id=str(message.message_id),
        addressed=addressed,
        mentioned=mentioned,
        admin=bool(message.sender_chat and message.sender_chat.id == message.chat_id),
        anonymous=bool(message.sender_chat),
        quote=quote,
        attachment=Attachment(document.file_name or "file", document.file_size or 0, document.file_id)
        if document
        else None,
        media=media,
        album=message.media_group_id or "",
        sent_at=message.date.timestamp(),
    )


def key_of(bot: int | str, chat: int, message: int) -> str:
    return f"telegram:{bot}:{chat}:{message}"


def moved(update: tg.Update) -> tuple[str, str] | None:
    """A group's old and new ids. Telegram says so under both, and the bot may see only one."""
    if not (message := update.message) or not (message.migrate_to_chat_id or message.migrate_from_chat_id):
        return None
    old, new = message.migrate_from_chat_id or message.chat_id, message.migrate_to_chat_id or message.chat_id
    return f"telegram:{old}", f"telegram:{new}"


def _media(message: tg.Message, source: str | None) -> tuple[Media, ...]:
    """Of a photo's sizes, the smallest that is as large as it will be shown."""
    sizes = sorted(message.photo, key=lambda size: size.width)
    photo = next((one for one in sizes if max(one.width, one.height) >= PICTURE_SIDE), sizes[-1] if sizes else None)
    original = message.document if message.document and extras.is_picture(message.document.mime_type) else None
    if not (file := message.voice or photo or original):
        return ()
    length = message.voice.to_dict()["duration"] if message.voice else 0
    return (Media(bool(message.voice), Attachment("", file.file_size or 0, file.file_id), length, source),)


def _place(message: tg.MaybeInaccessibleMessage) -> Place:
    # Ordinary reply chains have a thread id too, but they are not topics.
    in_topic = isinstance(message, tg.Message) and message.is_topic_message
    thread = str(getattr(message, "message_thread_id", "")) if in_topic else ""
    return Place(
        f"telegram:{message.chat.id}", message.chat.type == tg.Chat.PRIVATE, thread, title=message.chat.title or ""
    )


def _without_mention(message: tg.Message, text: str, me: tg.User) -> tuple[str, bool]:
    name = rf"@(?i:{re.escape(str(me.username))})\b"
    text, suffixed = re.subn(rf"^(/\w+){name}", r"\1", text)
    text, mentioned = extras.with_mentions_marked(rf"(?<!\w){name}", text)
    linked = any(entity.user and entity.user.id == me.id for entity in (*message.entities, *message.caption_entities))
    return text.strip(), bool(suffixed or mentioned or linked)


def _quote(message: tg.Message, me: tg.User) -> Quote | None:
    quoted = message.reply_to_message
    # In a topic, every message formally replies to the one that opened it.
    if not quoted or quoted.forum_topic_created or not (author := quoted.sender_chat or quoted.from_user):
        return None
    text = message.quote.text if message.quote else quoted.text or quoted.caption or ""
    return Quote(
        text,
        _name(author),
        author.id == me.id,
        key_of(me.id, message.chat_id, quoted.message_id),
        f"telegram:{author.id}",
    )


def _forwarded_from(message: tg.Message, sender: tg.User | tg.Chat) -> str | None:
    """The first author's name. None if the words are the sender's own."""
    match message.forward_origin:
        case tg.MessageOriginHiddenUser(sender_user_name=name):
            return name
        case (
            tg.MessageOriginUser(sender_user=author)
            | tg.MessageOriginChat(sender_chat=author)
            | tg.MessageOriginChannel(chat=author)
        ):
            return None if author.id == sender.id else _name(author)
    return "" if message.forward_origin else None


def _name(author: tg.User | tg.Chat) -> str:
    return author.first_name if isinstance(author, tg.User) else author.title or "Someone"

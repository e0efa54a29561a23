"""Fetches updates as plain data. The library parses a batch as a whole, and logs its text when one update fails."""

from typing import Any

import telegram as tg
from telegram.error import EndPointNotFound, InvalidToken

KINDS = ["message", "edited_message", "callback_query"]  # Telegram tells a bot of no deletions
POLL_SECONDS = 25
BATCH_UPDATES = 100  # the most that one poll gives
READ_SECONDS = POLL_SECONDS + 10
# Enough to answer a message whose other parts are newer than the library.
ESSENTIALS = {"message_id", "date", "chat", "from", "sender_chat", "text", "caption"} | {
    *("message_thread_id", "is_topic_message", "is_automatic_forward", "migrate_to_chat_id", "migrate_from_chat_id")
}


async def fetch_updates(bot: tg.Bot, offset: int | None, *, wait: bool) -> list[dict[str, Any]]:
    arguments = {"offset": offset, "timeout": POLL_SECONDS * wait, "allowed_updates": KINDS}
    try:
        return list(await bot.do_api_request("getUpdates", arguments, read_timeout=READ_SECONDS))
    except EndPointNotFound:  # the library's name, in this call, for a token that is refused
        raise InvalidToken from None


def is_talk(data: dict[str, Any]) -> bool:
    """Text that cannot be a command, and so changes nothing for the messages after it."""
    text = message.get("text") if isinstance(message := data.get("message"), dict) else None
    return bool(text) and "/" not in str(text)


def parse_update(data: dict[str, Any], bot: tg.Bot) -> tg.Update:
    try:
        return tg.Update.de_json(data, bot)
    except Exception:
        if "message" not in data:
            raise
    message = {key: value for key, value in data["message"].items() if key in ESSENTIALS}
    return tg.Update.de_json({"update_id": data["update_id"], "message": message}, bot)

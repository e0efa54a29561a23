"""The Bot API on loopback. It holds the bot to the documented limits."""

import asyncio
import contextlib
import itertools
import json
import re
import time

from aiohttp import web

from tests.fakes.server import LoopbackServer, Sent, utf16

TOKEN = "1000:telegram-secret-token"
ME = {"id": 1000, "is_bot": True, "first_name": "Staytrue", "username": "staytrue_bot"}
SEND_FIELDS = {"chat_id", "message_thread_id", "reply_markup", "reply_parameters", "disable_notification"}


def refusal(code, description, **parameters):
    body = {"ok": False, "error_code": code, "description": description}
    return web.json_response(body | ({"parameters": parameters} if parameters else {}), status=code)


class FakeTelegram(LoopbackServer):
    name = "telegram"
    mention = f"@{ME['username']}"

    def __init__(self):
        super().__init__()
        self.updates = []
        self.menus = {}
        self.admins = set()
        self.looked_up = []
        self.files = {}
        self.polls = 0
        self.privacy_mode = False
        self.token = TOKEN
        self.rival = False  # another program polls with the token
        self.blocked_by = set()
        self.moved = {}  # groups' new ids, by their old ones
        self.open_polls = self.most_open_polls = 0
        self._ids = itertools.count(1)
        self._arrived = asyncio.Event()
        self.app.router.add_post("/bot{token}/{method}", self._call)
        self.app.router.add_get("/file/bot{token}/{path}", self._file)

    @property
    def environment(self):
        return {"TELEGRAM_BOT_TOKEN": TOKEN, "STAYTRUE_TELEGRAM__BASE_URL": f"http://{self.address}/bot"}

    def say(self, user, text, chat=None, *, mention=False, file=None, reply_to=None, **fields):
        message = self._message(chat or user, self._user(user))
        text = f"{self.mention} {text}" if mention else text
        if file:
            self.files[file[0]] = file[1]
            document = {"file_id": file[0], "file_unique_id": "u", "file_name": file[0], "file_size": len(file[1])}
            message |= {"document": document, "caption": text}
        elif text:
            message["text"] = text
        if reply_to:
            message["reply_to_message"] = self._message(chat or user, ME) | {"text": reply_to.text}
            message["reply_to_message"]["message_id"] = reply_to.id
        self.push({"message": message | fields})
        return message | fields

    def send_media(self, user, data, kind, text="", chat=None, *, size=None, seconds=3, **fields):
        """`kind` is "voice" or "photo"."""
        self.files[name := f"file{next(self._ids)}"] = data
        file = {"file_id": name, "file_unique_id": name, "file_size": size or len(data)}
        thumbnail = {"file_id": "small", "file_unique_id": "small", "width": 90, "height": 90}
        media = file | {"duration": seconds} if kind == "voice" else [thumbnail, file | {"width": 800, "height": 600}]
        caption = f"{self.mention} {text}".strip() if fields.pop("mention", False) else text
        return self.say(user, "", chat, **{kind: media}, **({"caption": caption} if caption else {}), **fields)

    def rewrite(self, message, text):
        self.push(
            {
                "edited_message": message
                | {"text" if "text" in message else "caption": text, "edit_date": int(time.time())}
            }
        )

    def command(self, user, text, chat=None, file=None):
        self.say(user, text, chat, file=file)

    def press(self, user, sent, label):
        query = {"id": str(next(self._ids)), "from": self._user(user), "chat_instance": "1"}
        self.push({"callback_query": query | {"data": sent.buttons[label], "message": self._message(sent.chat, ME)}})

    def push(self, update):
        self.updates.append({"update_id": next(self._ids), **update})
        self._arrived.set()

    def _user(self, user):
        return {"id": user, "is_bot": False, "first_name": f"User{user}"}

    def _message(self, chat, author):
        kind = "private" if chat > 0 else "supergroup"
        return {
            "message_id": next(self._ids),
            "date": int(self.now()),
            "chat": {"id": chat, "type": kind} | ({} if kind == "private" else {"title": "The Harbour"}),
            "from": author,
        }

    async def _file(self, request):
        return await self.served(self.files.get(request.match_info["path"]))

    async def _call(self, request):
        if request.match_info["token"] != self.token:
            return refusal(401, "Unauthorized")
        method, form = request.match_info["method"], dict(await request.post())
        if method in ("sendMessage", "sendDocument") and self.failures:
            return self.failures.pop(0)
        if method == "getUpdates" and self.rival:
            return refusal(409, "Conflict: terminated by other getUpdates request")
        if (chat := int(form.get("chat_id", 0))) in self.blocked_by:
            return refusal(403, "Forbidden: bot was blocked by the user")
        if chat in self.moved:
            return refusal(400, "Bad Request: group chat was upgraded", migrate_to_chat_id=self.moved[chat])
        self.require(hasattr(self, f"_{method}"), f"unknown method {method}")
        result = await getattr(self, f"_{method}")(form)
        return result if isinstance(result, web.Response) else web.json_response({"ok": True, "result": result})

    async def _getMe(self, form):
        return ME | {"can_read_all_group_messages": not self.privacy_mode}

    async def _deleteWebhook(self, form):
        self.require(form.get("drop_pending_updates") != "true", "waiting updates must not be dropped")
        return True

    async def _getWebhookInfo(self, form):
        return {"url": "", "has_custom_certificate": False, "pending_update_count": 0}

    async def _getUpdates(self, form):
        self.polls += 1
        self.require("allowed_updates" in form, "an omitted allowed_updates keeps its previous value")
        offset, kinds = int(form.get("offset", 0)), {"update_id", *json.loads(form["allowed_updates"])}
        self.updates = [update for update in self.updates if update["update_id"] >= offset and update.keys() <= kinds]
        if not self.updates:
            self._arrived.clear()
            self.open_polls += 1
            self.most_open_polls = max(self.most_open_polls, self.open_polls)
            try:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._arrived.wait(), float(form.get("timeout", 0)))
            finally:
                self.open_polls -= 1
        return self.updates[:100]

    async def _setMyCommands(self, form):
        commands = json.loads(form["commands"])
        self.require(len(commands) <= 100, "too many commands")
        for command in commands:
            self.require(re.fullmatch(r"[a-z0-9_]{1,32}", command["command"]), "a bad command name")
            self.require(1 <= len(command["description"]) <= 256, "a bad command description")
        self.menus[json.loads(form["scope"])["type"]] = [command["command"] for command in commands]
        return True

    async def _sendChatAction(self, form):
        self.typing.append((int(form["chat_id"]), form.get("message_thread_id")))
        return True

    async def _answerCallbackQuery(self, form):
        return True

    async def _getChatAdministrators(self, form):
        self.looked_up.append(int(form["chat_id"]))
        return [{"user": self._user(user), "status": "creator", "is_anonymous": False} for user in self.admins]

    async def _getFile(self, form):
        return {"file_id": form["file_id"], "file_unique_id": "u", "file_path": form["file_id"]}

    async def _sendMessage(self, form):
        self._check_text(form, SEND_FIELDS)
        return self._record(form, form["text"], {})

    async def _editMessageText(self, form):
        self._check_text(form, {"chat_id", "message_id", "reply_markup"})
        if not (sent := self.find(form["message_id"])):
            return refusal(400, "Bad Request: message to edit not found")
        if (sent.text, sent.buttons) == (form["text"], self._buttons(form)):
            return refusal(400, "Bad Request: message is not modified: specified new message content is the same")
        self.edit(sent, form["text"])
        sent.raw, sent.buttons = sent.raw | form, self._buttons(form)
        return self._message(sent.chat, ME)

    async def _deleteMessage(self, form):
        if not (sent := self.find(form["message_id"])):
            return refusal(400, "Bad Request: message to delete not found")
        self.withdraw(sent)
        return True

    def _check_text(self, form, fields):
        self.require(form.keys() <= fields | {"text", "entities", "link_preview_options"}, f"unexpected {list(form)}")
        self.require(1 <= utf16(form["text"].strip()) <= 4096, "a message holds 1 to 4096 characters")
        for entity in json.loads(form.get("entities", "[]")):
            self.require(entity["offset"] + entity["length"] <= utf16(form["text"]), "an entity beyond the text")

    async def _sendDocument(self, form):
        self.require(form.keys() <= SEND_FIELDS | {"document", "caption"}, f"unexpected fields {list(form)}")
        self.require(utf16(form["caption"]) <= 1024, "a caption holds 1024 characters")
        return self._record(form, form["caption"], {form["document"].filename: form["document"].file.read().decode()})

    async def _sendVoice(self, form):
        self.require(form.keys() <= SEND_FIELDS | {"voice", "duration"}, f"unexpected fields {list(form)}")
        return self._record(form, "", {"voice.ogg": form["voice"].file.read()})

    def _buttons(self, form):
        rows = json.loads(form.get("reply_markup", "{}")).get("inline_keyboard", [])
        buttons = {button["text"]: button["callback_data"] for row in rows for button in row}
        self.require(all(1 <= len(data.encode()) <= 64 for data in buttons.values()), "callback_data holds 64 bytes")
        return buttons

    def _record(self, form, text, files):
        buttons = self._buttons(form)
        chat, thread = int(form["chat_id"]), form.get("message_thread_id")
        message = self._message(chat, ME)
        self.sent.append(Sent(message["message_id"], chat, text, thread and int(thread), buttons, files, raw=form))
        return message

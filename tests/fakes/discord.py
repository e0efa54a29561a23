"""Discord's REST API and gateway on loopback. It holds the bot to the documented limits."""

import asyncio
import itertools
import json
import re
from base64 import b64decode
from collections import defaultdict

from aiohttp import web

from tests.fakes.server import LoopbackServer, Sent, utf16

TOKEN = "discord-secret-token"
BOT, CHANNEL, THREAD, WEBHOOK = (10**17 + number for number in (1, 3, 4, 5))
GUILD = 10**17 + 2**22  # of two shards, the second has it
ADMIN_ROLE = 10**17 + 6
DM_OFFSET = 10**16  # a private channel's id is not its user's
MANAGE_GUILD, MANAGE_WEBHOOKS, MESSAGE_CONTENT, EPHEMERAL = 1 << 5, 1 << 29, 1 << 15, 1 << 6
VOICE_MESSAGE = 1 << 13
TALK = 1 << 10 | 1 << 11 | 1 << 15 | 1 << 16 | 1 << 38
DISCORD_EPOCH = 1_420_070_400_000
STAMP = "2026-01-01T00:00:00+00:00"


def answer(body, status=200, **headers):
    # The library insists on exactly this type, with no charset.
    return web.Response(body=json.dumps(body), status=status, headers={"Content-Type": "application/json", **headers})


def snowflakes(now):
    last = 0
    while True:
        yield (last := max(last + 1, int(now() * 1000 - DISCORD_EPOCH) << 22))


def user_of(user):
    return {"id": str(user), "username": f"User{user}", "discriminator": "0", "avatar": None, "bot": user == BOT}


class FakeDiscord(LoopbackServer):
    name = "discord"
    mention = f"<@{BOT}>"

    def __init__(self):
        super().__init__()
        self.commands = {}
        self.admins = set()
        self.nicknames = {}
        self.files = {}
        self.forms = []
        self.suggestions = []
        self.avatars = []
        self.permissions = TALK
        self.content_intent = True
        self._interactions = {}
        self.webhooks, self.most_webhooks = {}, 15
        self._nonces = {}
        self.opened = []  # the users whose private channel the bot asked for
        self.refusals = defaultdict(list)  # what the next requests to "sync" or "open" get
        self.lost_answers = 0  # so many of the next sends arrive, but are answered with an error
        self._ids = snowflakes(self.now)
        self.history = defaultdict(list)  # by channel
        self.deleted = set()  # channels
        self.shards = {}  # the events for each one that is connected
        self.token = TOKEN
        self._sequence = itertools.count(1)
        self.app.router.add_get("/gateway", self._gateway)
        self.app.router.add_get("/files/{name}", self._file)
        self.app.router.add_route("*", "/api/v10/{path:.*}", self._rest)

    @property
    def environment(self):
        return {
            "DISCORD_BOT_TOKEN": TOKEN,
            "STAYTRUE_DISCORD__API_URL": f"http://{self.address}/api/v10",
            "STAYTRUE_DISCORD__GATEWAY_URL": f"ws://{self.address}/gateway",
        }

    def say(self, user, text, chat=None, *, mention=False, reply_to=None, **fields):
        message = self._message(chat or user + DM_OFFSET, user_of(user), f"{self.mention} {text}" if mention else text)
        if chat:
            message |= {"guild_id": str(GUILD), "member": self._member(user), "mentions": [user_of(BOT)] * mention}
        if reply_to:
            reference = {"message_id": str(reply_to.id), "channel_id": message["channel_id"]}
            message |= {"type": 19, "message_reference": reference, "referenced_message": reply_to.raw["message"]}
        # The history's copy says nothing of the server.
        stored = {key: value for key, value in (message | fields).items() if key not in ("guild_id", "member")}
        self.history[int(message["channel_id"])].append(stored)
        self._dispatch("MESSAGE_CREATE", message | fields)
        return message | fields

    def send_media(self, user, data, kind, text="", chat=None, *, size=None, seconds=3, url=None, **fields):
        """`kind` is "voice" or "photo"."""
        self.files[name := str(next(self._ids))] = data
        url = url or f"http://{self.address}/files/{name}"
        file = {"id": name, "filename": name, "size": size or len(data), "url": url, "proxy_url": url}
        voice = {"content_type": "audio/ogg", "duration_secs": seconds, "waveform": "AAAA"}
        file |= voice if kind == "voice" else {"content_type": "image/jpeg"}
        return self.say(user, text, chat, attachments=[file], flags=VOICE_MESSAGE * (kind == "voice"), **fields)

    def proxy(self, name, text, webhook=77, application=None):
        """A post by another program's webhook."""
        message = self._message(CHANNEL, user_of(webhook) | {"username": name, "bot": True}, text)
        message |= {"guild_id": str(GUILD), "webhook_id": str(webhook), "application_id": application}
        self._dispatch("MESSAGE_CREATE", message)
        return message

    def rewrite(self, message, text):
        self._dispatch("MESSAGE_UPDATE", message | {"content": text, "edited_timestamp": STAMP})

    def delete(self, message):
        self._dispatch(
            "MESSAGE_DELETE", {key: message[key] for key in ("id", "channel_id", "guild_id") if key in message}
        )

    def command(self, user, text, chat=None, file=None, kind=2):
        """Words fill the command's options in order, as a person would pick them."""
        name, *words = text.removeprefix("/").split()
        declared, options = self.commands[name].get("options", []), []
        data = {"id": "1", "name": name, "type": 1, "options": options}
        if declared and declared[0]["type"] == 1:
            declared = next(sub for sub in declared if sub["name"] == words[0]).get("options", [])
            data["options"] = [{"name": words.pop(0), "type": 1, "options": options}]
        for word in words:
            free = [one for one in declared if one["name"] not in {used["name"] for used in options}]
            chosen = [one for one in free if word in [choice["value"] for choice in one.get("choices", [])]]
            if options and not chosen and all(one.get("choices") or one["type"] != 3 for one in free):  # several words
                options[-1]["value"] += f" {word}"
                continue
            options.append({"name": (chosen or free)[0]["name"], "type": 3, "value": word, "focused": kind == 4})
        if file:
            self.files[file[0]] = file[1]
            url = f"http://{self.address}/files/{file[0]}"
            options.append({"name": "file", "type": 11, "value": "7"})
            attachment = {"id": "7", "filename": file[0], "size": len(file[1]), "url": url, "proxy_url": url}
            data["resolved"] = {"attachments": {"7": attachment}}
        self._interact(user, chat, kind, data)

    def press(self, user, sent, label):
        chat = sent.chat if sent.chat == CHANNEL else None
        self._interact(user, chat, 3, {"custom_id": sent.buttons[label], "component_type": 2})

    def submit(self, user, form, text):
        box = {"type": 4, "custom_id": "outline", "value": text}
        self._interact(
            user, None, 5, {"custom_id": form["custom_id"], "components": [{"type": 1, "components": [box]}]}
        )

    def _interact(self, user, chat, kind, data):
        number = next(self._ids)
        channel = (
            self._channel(chat) if chat else {"id": str(user + DM_OFFSET), "type": 1, "recipients": [user_of(user)]}
        )
        self._interactions[f"token{number}"] = {"channel": int(channel["id"]), "answered": False, "first": True}
        event = {"id": str(number), "application_id": str(BOT), "type": kind, "token": f"token{number}", "version": 1}
        event |= {"data": data, "channel": channel, "channel_id": channel["id"], "attachment_size_limit": 10 * 2**20}
        rights = str(TALK | MANAGE_GUILD * (user in self.admins))
        who = (
            {"guild_id": str(GUILD), "member": self._member(user) | {"permissions": rights}}
            if chat
            else {"user": user_of(user)}
        )
        self._dispatch("INTERACTION_CREATE", event | who)

    def _member(self, user):
        return {
            "user": user_of(user),
            "nick": self.nicknames.get(user),
            "roles": [str(ADMIN_ROLE)] * (user in self.admins),
            "joined_at": STAMP,
            "flags": 0,
        }

    def _channel(self, channel):
        common = {"id": str(channel), "guild_id": str(GUILD), "name": "general"}
        if channel == CHANNEL:
            return common | {"type": 0, "position": 0, "permission_overwrites": []}
        metadata = {"archived": False, "auto_archive_duration": 60, "archive_timestamp": STAMP}
        thread = {"type": 11, "parent_id": str(CHANNEL), "owner_id": "1", "message_count": 0, "member_count": 0}
        return common | thread | {"thread_metadata": metadata}

    def _message(self, channel, author, content):
        message = {
            "id": str(next(self._ids)),
            "channel_id": str(channel),
            "author": author,
            "content": content,
            "type": 0,
        }
        empty = {key: [] for key in ("mentions", "mention_roles", "attachments", "embeds")}
        return (
            message
            | empty
            | {"timestamp": STAMP, "edited_timestamp": None, "tts": False, "mention_everyone": False, "pinned": False}
        )

    def _dispatch(self, event, data):
        """With its shard away, an event is lost, as on Discord."""
        for (shard, count), events in self.shards.items():
            if (int(data.get("guild_id", 0)) >> 22) % count == shard:
                events.put_nowait((event, data))

    async def _gateway(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"op": 10, "d": {"heartbeat_interval": 41250}})
        pump = None
        try:
            async for frame in socket:
                payload = json.loads(frame.data)
                if payload["op"] == 1:
                    await socket.send_json({"op": 11})
                elif payload["op"] == 2 and payload["d"]["intents"] & MESSAGE_CONTENT and not self.content_intent:
                    await socket.close(code=4014)
                elif payload["op"] == 2:
                    shard = tuple(payload["d"].get("shard", (0, 1)))
                    events = self.shards[shard] = asyncio.Queue()
                    pump = asyncio.create_task(self._pump(socket, shard, events))
                elif payload["op"] == 6:  # a session that cannot be resumed is the harder case
                    await socket.send_json({"op": 9, "d": False})
        finally:
            if pump:
                pump.cancel()
                if self.shards.get(shard) is events:
                    del self.shards[shard]
        return socket

    async def _pump(self, socket, shard, events):
        async def send(event, data):
            await socket.send_json({"op": 0, "t": event, "s": next(self._sequence), "d": data})

        guilds = [{"id": str(GUILD), "unavailable": True}] * ((GUILD >> 22) % shard[1] == shard[0])
        ready = {"user": user_of(BOT), "guilds": guilds, "session_id": "1"}
        await send(
            "READY",
            ready | {"resume_gateway_url": f"ws://{self.address}/gateway", "application": {"id": str(BOT), "flags": 0}},
        )
        roles = [
            {"id": str(role), "name": "role", "permissions": str(rights), "position": position}
            for position, (role, rights) in enumerate([(GUILD, self.permissions), (ADMIN_ROLE, MANAGE_GUILD)])
        ]
        guild = {"id": str(GUILD), "name": "Server", "owner_id": "1", "roles": roles, "members": [self._member(BOT)]}
        guild |= {"member_count": 1, "channels": [self._channel(CHANNEL)], "threads": [self._channel(THREAD)]}
        if guilds:
            await send("GUILD_CREATE", guild | {"unavailable": False})
        while True:
            await send(*await events.get())

    async def _file(self, request):
        return await self.served(self.files.get(request.match_info["name"]))

    async def _rest(self, request):
        path = request.match_info["path"]
        if (
            not path.startswith(("interactions/", "webhooks/"))
            and request.headers.get("Authorization") != f"Bot {self.token}"
        ):
            return answer({"message": "401: Unauthorized", "code": 0}, 401)
        body, files = await self._body(request)
        match request.method, *path.split("/"):
            case "GET", "users", "@me":
                return answer(user_of(BOT))
            case "GET", "users", "@me", "guilds":
                return answer([{"id": str(GUILD), "name": "Server", "permissions": str(self.permissions)}])
            case "GET", "oauth2", "applications", "@me":
                about = {"id": str(BOT), "name": "Staytrue", "description": "", "icon": None, "verify_key": ""}
                flags = {"bot_public": True, "bot_require_code_grant": False, "flags": self.content_intent << 19}
                return answer(about | flags | {"owner": user_of(1)})
            case "PUT", "applications", _, "commands":
                return self.refusals["sync"].pop(0) if self.refusals["sync"] else self._sync(body)
            case "POST", "users", "@me", "channels" if self.refusals["open"]:
                return self.refusals["open"].pop(0)
            case "POST", "users", "@me", "channels":
                self.opened.append(user := int(body["recipient_id"]))
                return answer({"id": str(user + DM_OFFSET), "type": 1, "recipients": [user_of(user)]})
            case _, "channels", channel, _ if int(channel) in self.deleted:
                return answer({"message": "Unknown Channel", "code": 10003}, 404)
            case "GET", "channels", channel, "messages":
                self.require(1 <= (limit := int(request.query["limit"])) <= 100, "a page holds 100 messages")
                own = [sent.raw["message"] for sent in self.sent if sent.raw["message"]["channel_id"] == channel]
                said = sorted([*self.history[int(channel)], *own], key=lambda one: int(one["id"]))
                if "after" not in request.query:
                    before = int(request.query.get("before", 2**64))
                    return answer([one for one in said if int(one["id"]) < before][-limit:][::-1])
                return answer([one for one in said if int(one["id"]) > int(request.query["after"])][:limit][::-1])
            case "PATCH" | "DELETE", "channels", _, "messages", number:
                return self._rewrite(number, body, by_webhook=False)
            case "PATCH" | "DELETE", "webhooks", webhook, "hook", "messages", number:
                return self._rewrite(number, body, by_webhook=webhook, thread=request.query.get("thread_id"))
            case "PATCH", "webhooks", _, token, "messages", "@original":
                interaction = self._interactions[token]
                self.require(interaction.pop("first", False), "an edit of a response that was not deferred")
                return self._record(interaction["channel"], body | {"flags": interaction["flags"]}, files)
            case "GET", "guilds", _, "members", user:
                return answer(self._member(int(user)))
            case "POST", "channels", channel, "typing":
                self.typing.append(self._place(int(channel)))
                return web.Response(status=204)
            case "POST", "channels", channel, "messages":
                return self.failures.pop(0) if self.failures else self._create(int(channel), body, files)
            case "POST", "interactions", number, token, "callback":
                return self._respond(number, self._interactions[token], body, files)
            case "GET", "channels", _, "webhooks":
                return answer(list(self.webhooks.values()))
            case "POST", "channels", _, "webhooks":
                self.require(self.permissions & MANAGE_WEBHOOKS, "no right to manage webhooks")
                if len(self.webhooks) >= self.most_webhooks:
                    return answer({"message": "Maximum number of webhooks reached", "code": 30007}, 400)
                number = str(WEBHOOK + 100 * len(self.webhooks))
                self.webhooks[number] = {"id": number, "type": 1, "token": "hook", "user": user_of(BOT), **body}
                return answer(self.webhooks[number])
            case "PATCH", "webhooks", number, *_:
                self.avatars.append(body["avatar"])
                self.webhooks[number] |= body
                return answer(self.webhooks[number])
            case "POST", "webhooks", number, "hook":
                body |= {"face": self.webhooks[number].get("avatar")}
                self.require(request.query.get("wait") in ("1", "true"), "without wait, a failure is silent")
                self.require(not re.search("(?i)clyde|discord", body["username"]), "a refused webhook name")
                return self._record(
                    int(request.query.get("thread_id", CHANNEL)),
                    body,
                    files,
                    webhook_id=number,
                    application_id=str(BOT),
                )
            case "POST", "webhooks", _, token:
                interaction = self._interactions[token]
                self.require(interaction["answered"], "a follow-up before any response")
                self.require(not interaction.get("first"), "a follow-up in place of a deferred response is deprecated")
                return self._record(interaction["channel"], body, files)
        return self.require(False, f"unknown route {request.method} {path}")

    def _create(self, channel, body, files):
        self.require(len(nonce := str(body.get("nonce", ""))) <= 25, "a nonce holds 25 characters")
        if body.get("enforce_nonce") and nonce in self._nonces:
            return answer(self._nonces[nonce])
        response = self._record(channel, body, files)
        self._nonces[nonce] = self.sent[-1].raw["message"]
        if self.lost_answers:
            self.lost_answers -= 1
            return answer({"message": "Down"}, 503)
        return response

    def _rewrite(self, number, body, by_webhook, thread=None):
        sent = self.find(number)
        wanted = by_webhook, thread and int(thread)
        if not sent or (by_webhook and (sent.raw["message"].get("webhook_id"), sent.thread) != wanted):
            return answer({"message": "Unknown Message", "code": 10008}, 404)
        self.require(bool(by_webhook) == bool(sent.name), "only its sender can change a message")
        if not body:
            self.withdraw(sent)
            return web.Response(status=204)
        self.require(1 <= utf16(body["content"]) <= 2000, "a message holds 1 to 2000 characters")
        self.require(body.get("allowed_mentions", {}).get("parse") == [], "an edit that can ping")
        self.edit(sent, body["content"])
        sent.raw["message"]["content"] = body["content"]
        sent.buttons = self._buttons(body) if "components" in body else sent.buttons
        return answer(sent.raw["message"])

    async def _body(self, request):
        if request.content_type != "multipart/form-data":
            return (await request.json() if request.can_read_body else {}), {}
        form = dict(await request.post())
        body = json.loads(form.pop("payload_json"))
        if body.get("flags", 0) & VOICE_MESSAGE:
            ((about,), (file,)) = body["attachments"], form.values()
            self.require(file.content_type.startswith("audio/") and not body.get("content"), "a voice message is audio")
            self.require(about["duration_secs"] > 0 and 0 < len(b64decode(about["waveform"])) <= 256, "its waveform")
            return body | {"content": ""}, {file.filename: file.file.read()}
        return body, {file.filename: file.file.read().decode() for file in form.values()}

    def _sync(self, commands):
        def check(item):
            self.require(re.fullmatch(r"[a-z0-9_-]{1,32}", item["name"]), "a bad command name")
            self.require(1 <= len(item["description"]) <= 100, "a bad command description")
            for option in item.get("options", []):
                check(option)

        for command in commands:
            check(command)
        self.commands = {command["name"]: command for command in commands}
        return answer([command | {"id": "1", "application_id": str(BOT)} for command in commands])

    def _respond(self, number, interaction, body, files):
        self.require(not interaction["answered"], "an interaction takes one response")
        data = body.get("data") or {}
        interaction |= {"answered": True, "flags": data.get("flags", 0), "first": body["type"] == 5}
        if body["type"] == 4:
            self._record(interaction["channel"], data, files)
        elif body["type"] == 8:
            self.require(len(data["choices"]) <= 25, "too many choices")
            self.suggestions.append([choice["value"] for choice in data["choices"]])
        elif body["type"] == 9:
            self.require(len(data["title"]) <= 45 and len(data["custom_id"]) <= 100, "a form's limits")
            self.forms.append(data)
        return answer({"interaction": {"id": number, "type": 2}})

    def _place(self, channel):
        return {CHANNEL: (CHANNEL, None), THREAD: (CHANNEL, THREAD)}.get(channel, (channel - DM_OFFSET, None))

    def _buttons(self, body):
        rows = body.get("components") or []
        self.require(len(rows) <= 5 and all(len(row["components"]) <= 5 for row in rows), "too many buttons")
        buttons = {button["label"]: button["custom_id"] for row in rows for button in row["components"]}
        self.require(all(len(command) <= 100 for command in buttons.values()), "custom_id holds 100 characters")
        return buttons

    def _record(self, channel, body, files, **fields):
        if not body.get("flags", 0) & VOICE_MESSAGE:
            self.require(1 <= utf16(body["content"]) <= 2000, "a message holds 1 to 2000 characters")
            self.require(body.get("allowed_mentions", {}).get("parse") == [], "a message that can ping")
        buttons = self._buttons(body)
        message = self._message(channel, user_of(WEBHOOK if fields else BOT), body["content"]) | fields
        (chat, thread), hidden = self._place(channel), bool(body.get("flags", 0) & EPHEMERAL)
        raw = body | {"message": message}
        self.sent.append(
            Sent(int(message["id"]), chat, body["content"], thread, buttons, files, hidden, body.get("username"), raw)
        )
        return answer(message)

"""Discord's events in, and the bot's messages out."""

import asyncio
import base64
import io
import itertools
import json
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import aiohttp
import discord
from cachetools import TTLCache
from discord.http import Route

from bot.messages import Attachment, Incoming, Outgoing, Place, Quote
from bot.ops.lanes import pause_after
from bot.platforms.clock import PlatformClock
from bot.platforms.discord.catch_up import CatchUp
from bot.platforms.discord.content import content_of
from bot.platforms.discord.hearing import media_of, readable
from bot.platforms.discord.interactions import OpenInteraction
from bot.platforms.discord.previews import handle_of, replace_preview
from bot.platforms.discord.proxies import Proxies, as_proxied
from bot.platforms.discord.slash import Options, build_tree
from bot.platforms.discord.webhooks import Webhooks
from bot.platforms.protocol import Desk
from engine.senses.voice import Sound

INTERACTION_SECONDS = 14 * 60  # its token lasts fifteen minutes
OPEN_INTERACTIONS = 10_000
GUILD_WAIT_SECONDS = 2.0  # for the next server's data, before the client counts as ready
SYNC_WAIT_SECONDS = 5.0
INTERACTION = "interaction:"
VOICE_MESSAGE, SILENT = 1 << 13, 1 << 12  # a message's flags


class Client(discord.Client):
    def __init__(self, desk: Desk, shard: tuple[int, int], clock: PlatformClock, *, read_content: bool) -> None:
        async def hear_the_time(_session: object, _context: object, request: aiohttp.TraceRequestEndParams) -> None:
            clock.hear(request.response.headers.get("Date"))

        (trace := aiohttp.TraceConfig()).on_request_end.append(hear_the_time)
        intents = discord.Intents(guilds=True, messages=True, message_content=read_content)
        super().__init__(
            intents=intents,
            allowed_mentions=discord.AllowedMentions.none(),
            max_messages=None,
            shard_id=shard[0],
            shard_count=shard[1],
            guild_ready_timeout=GUILD_WAIT_SECONDS,
            http_trace=trace,
        )
        self._desk, self._clock = desk, clock
        self._webhooks = Webhooks(self, desk)
        self._proxies = Proxies()
        self._catch_up = CatchUp(self, desk, self._accept_message)
        self._interactions: TTLCache[str, OpenInteraction] = TTLCache(OPEN_INTERACTIONS, INTERACTION_SECONDS)
        self.tree = build_tree(self, self._accept_interaction, desk)
        self._syncing: asyncio.Task[None] | None = None

    async def setup_hook(self) -> None:
        """Chats, and the commands that Discord has from before, work without a sync, so it is retried aside."""
        if not self.shard_id:
            self._syncing = asyncio.create_task(self._sync_commands())
            await asyncio.wait([self._syncing], timeout=SYNC_WAIT_SECONDS)

    async def close(self) -> None:
        if self._syncing:
            self._syncing.cancel()
        await super().close()

    async def on_connect(self) -> None:
        """A new session, as opposed to a resumed one."""
        self._catch_up.hold()

    async def on_ready(self) -> None:
        await self._catch_up.run()
        await self.on_resumed()

    async def on_resumed(self) -> None:
        self._desk.connected("discord", str(self.user))

    async def on_disconnect(self) -> None:
        self._desk.disconnected("discord", "the gateway cannot be reached")

    async def on_message(self, message: discord.Message) -> None:
        await self._catch_up.offer(message)

    async def on_raw_message_edit(self, event: discord.RawMessageUpdateEvent) -> None:
        """The same event comes when a link gets its preview."""
        await self._catch_up.is_done.wait()
        if event.message.edited_at and (incoming := await self._read(event.message)):
            await self._desk.edited(as_proxied(incoming) if event.message.webhook_id else incoming)

    async def on_raw_message_delete(self, event: discord.RawMessageDeleteEvent) -> None:
        await self._deleted([event.message_id])

    async def on_raw_bulk_message_delete(self, event: discord.RawBulkMessageDeleteEvent) -> None:
        await self._deleted(event.message_ids)

    async def _deleted(self, messages: Iterable[int]) -> None:
        await self._catch_up.is_done.wait()
        keys = [f"discord:{number}" for number in messages]
        for post in self._proxies.deleted(keys):
            await self._desk.accept(post, self._catch_up.bookmark)
        await self._desk.deleted(keys)

    async def _accept_message(self, message: discord.Message, bookmark: str, is_live: bool) -> None:
        incoming = await self._read(message)
        if incoming and is_live:
            incoming = replace(incoming, sent_at=time.time())
        if incoming and message.webhook_id:
            incoming = await self._proxies.posted(incoming, message, may_wait=self._catch_up.is_done.is_set())
        elif incoming:
            self._proxies.typed(incoming)
        if incoming:
            await self._desk.accept(incoming, bookmark)

    async def _read(self, message: discord.Message) -> Incoming | None:
        """None for the words of any bot. Its answers to commands come by a webhook that has its own id."""
        is_post = message.webhook_id not in (None, message.application_id) and not self._webhooks.sent(message)
        if message.is_system() or ((message.author.bot or message.webhook_id) and not is_post):
            return None
        quote = self._quote(message)
        is_answer = not message.guild or bool(quote and quote.own)
        text, mentioned = readable(message, self.user.id if self.user else 0, is_answer=is_answer)
        return Incoming(
            key=f"discord:{message.id}",
            place=_place(message.channel, message.guild.id if message.guild else None, message.author),
            sender=f"discord:{message.author.id}",
            sender_name=message.author.display_name,
            text=text,
            message_id=str(message.id),
            addressed=is_answer or mentioned,
            mentioned=mentioned,
            admin=text.startswith("/") and not is_post and await _manages_server(message),
            quote=quote,
            attachment=_attachment(next(iter(message.attachments), None)),
            media=media_of(message),
            sent_at=self._clock.local(message.created_at.timestamp()),
        )

    async def on_interaction(self, interaction: discord.Interaction) -> None:
        """Buttons and forms carry their command, so they still work after a restart."""
        data: Any = interaction.data or {}
        if not (command := data.get("custom_id", "")).startswith("/"):
            return
        if interaction.type == discord.InteractionType.modal_submit:
            row = data["components"][0]
            command += "\n" + (row.get("component") or row["components"][0])["value"]
        await self._accept_interaction(interaction, command, None)

    async def deliver(self, message: Outgoing, *, is_preview: bool = False) -> str:
        """Returns a handle on the message, for replacing it."""
        if interaction := self._interactions.get(message.reply_to):
            await interaction.answer(message)
            return ""
        # The interaction may have gone with a restart. What was for one person then goes to them directly.
        place = Place(message.only_for, private=True) if message.only_for else message.place
        channel = await self.channel_at(place)
        replaced = message.replaces and await replace_preview(self, self._webhooks, channel, message)
        if replaced or not message.text or (is_preview and message.replaces):
            return message.replaces
        # A reply to a webhook's message can be read only with the content intent.
        voice = message.voice if self.intents.message_content and not place.private else None
        if voice and (spoken := await self._webhooks.speak(message, voice)):
            return handle_of(spoken)
        # Discord returns the first message for a nonce that it has seen in the last few minutes. Webhooks take none.
        content = content_of(message) | {"nonce": message.key or None}
        if message.reply_to.isdigit() and not place.private and self._may_quote(place):
            asked = channel.get_partial_message(int(message.reply_to))
            content["reference"] = asked.to_reference(fail_if_not_exists=False)
        return handle_of(await channel.send(**content))

    async def deliver_voice(self, message: Outgoing, sound: Sound) -> str:
        """A webhook cannot send one, and the library has no call for it."""
        about = {"duration_secs": sound.seconds, "waveform": base64.b64encode(sound.waveform).decode()}
        payload = {"flags": VOICE_MESSAGE | SILENT, "nonce": message.key, "enforce_nonce": True}
        attachments = {"attachments": [{"id": 0, "filename": "voice.ogg", **about}]}
        file = discord.File(io.BytesIO(sound.ogg), "voice.ogg")
        form: Any = [
            {"name": "payload_json", "value": json.dumps(payload | attachments)},
            {"name": "files[0]", "value": file.fp, "filename": "voice.ogg", "content_type": "audio/ogg"},
        ]
        route = Route("POST", "/channels/{channel_id}/messages", channel_id=(await self.channel_at(message.place)).id)
        return str((await self.http.request(route, files=[file], form=form))["id"])

    async def channel_at(self, place: Place) -> Any:
        number = int(place.chat.partition(":")[2])
        if place.private and not place.address:
            return await self.create_dm(discord.Object(number))
        return self.get_partial_messageable(int(place.address or place.thread or number))

    async def _accept_interaction(
        self, interaction: discord.Interaction, text: str, file: discord.Attachment | None, options: Options = ()
    ) -> None:
        key = f"{INTERACTION}{interaction.id}"
        incoming = Incoming(
            key=f"discord:{interaction.id}",
            place=_place(interaction.channel, interaction.guild_id, interaction.user),
            sender=f"discord:{interaction.user.id}",
            sender_name=interaction.user.display_name,
            text=text,
            message_id=key,
            admin=bool(interaction.guild_id) and interaction.permissions.manage_guild,
            attachment=_attachment(file),
            options=options,
            pressed=interaction.type == discord.InteractionType.component,
        )
        command, _ = self._desk.menu.look_up(incoming)
        hidden = not (command and command.public) and not incoming.place.private
        self._interactions[key] = pending = OpenInteraction(interaction, hidden=hidden)
        if command and command.opens_form and not file and "\n" not in text:
            await asyncio.gather(self._desk.accept(replace(incoming, whispers=True)), pending.defer_unless_answered())
        else:
            await (pending.acknowledge() if command and command.in_place and incoming.pressed else pending.defer())
            await self._catch_up.is_done.wait()
            await self._desk.accept(replace(incoming, whispers=True))

    async def _sync_commands(self) -> None:
        for failures in itertools.count(1):
            try:
                await self.tree.sync()
                return
            except Exception as error:
                cause = f"status {error.status}" if isinstance(error, discord.HTTPException) else type(error).__name__
                self._desk.alert("Discord", f"The slash commands cannot be updated ({cause}). The bot keeps trying.")
                await asyncio.sleep(pause_after(failures))

    def _may_quote(self, place: Place) -> bool:
        channel = self.get_channel(int(place.chat.partition(":")[2]))
        return (
            isinstance(channel, discord.abc.GuildChannel)
            and channel.permissions_for(channel.guild.me).read_message_history
        )

    def _quote(self, message: discord.Message) -> Quote | None:
        quoted = message.reference and message.reference.resolved
        if not isinstance(quoted, discord.Message) or message.message_snapshots:
            return None
        own = quoted.author == self.user or self._webhooks.sent(quoted)
        author = quoted.author
        return Quote(quoted.clean_content, author.display_name, own, f"discord:{quoted.id}", f"discord:{author.id}")


async def _manages_server(message: discord.Message) -> bool:
    author = message.author
    if message.guild and not isinstance(author, discord.Member):  # history gives no roles
        with suppress(discord.HTTPException):
            author = await message.guild.fetch_member(author.id)
    return isinstance(author, discord.Member) and author.guild_permissions.manage_guild


def _place(channel: Any, guild: int | None, user: discord.abc.User) -> Place:
    if not guild:
        return Place(f"discord:{user.id}", private=True, address=str(channel.id) if channel else "")
    parent, thread = (channel.parent_id, str(channel.id)) if isinstance(channel, discord.Thread) else (channel.id, "")
    name = getattr(channel.parent if thread else channel, "name", "")
    return Place(f"discord:{parent}", False, thread, f"discord:server:{guild}", title=f"#{name}" if name else "")


def _attachment(file: discord.Attachment | None) -> Attachment | None:
    return Attachment(file.filename, file.size, file.url) if file else None

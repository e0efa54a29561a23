"""Chats with the real process on both loopback platforms, while everything that can go wrong does.

The seed fixes the messages and the order of the faults. Where each kill lands also depends on the machine's timing.
"""

import asyncio
import itertools
import random
import re
import resource
import sqlite3
import time
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from bot.markup import UNFINISHED
from storage.cipher import cipher_for, new_key
from tests.fakes import discord, telegram
from tests.fakes.server import until
from tests.faults.process import ForkedBotProcess

GROUP, BLOCKER = -100, 19
CONNECTED = "Telegram is connected", "Discord is connected"
SETTLING_SECONDS = 120
KEY = new_key()
# The guard's models answer more slowly than the kills come. Never left to catch up, the bot would rightly give up on
# turns that it has died in fifteen times.
CATCH_UP_KILLS = 5


@dataclass
class Tally:
    messages: int = 0
    kills: int = 0
    faults: Counter = field(default_factory=Counter)
    states: Counter = field(default_factory=Counter)
    lost: list = field(default_factory=list)  # messages that the history lacks, or holds twice
    given_up: int = 0  # messages that were blamed for the kills
    undelivered: list = field(default_factory=list)  # replies that are stored, but never arrived
    disordered: list = field(default_factory=list)  # chats
    streamed: int = 0  # previews that became the whole reply
    withdrawn: int = 0  # previews that a fault left without one
    stumps: list = field(default_factory=list)  # previews that stayed
    unfindable: int = 0  # those on Telegram whose id a kill or a dropped connection took
    repeats: int = 0
    discord_repeats: int = 0  # which a nonce should prevent; the harness gives the bot no webhook
    unexplained_repeats: int = 0  # no kill or dropped connection came between the two copies


class Harness:
    def __init__(self, folder, seed):
        self.folder, self.rng, self.outcome = folder, random.Random(seed), Tally()
        self.telegram, self.discord = telegram.FakeTelegram(), discord.FakeDiscord()
        self.database = folder / "home" / "staytrue.db"
        self.group = GROUP
        self.said = defaultdict(list)  # by platform, chat and thread
        self.breaks = []  # when a send may have been cut off from its record
        self.places = [
            *((self.telegram, user, None) for user in range(10, 20)),
            *((self.discord, user, None) for user in range(20, 26)),
            (self.telegram, None, GROUP),
            (self.discord, None, discord.CHANNEL),
            (self.discord, None, discord.THREAD),
        ]

    async def run(self, kills, messages, checked):
        faults = [getattr(self, name) for name in dir(self) if name.startswith("inject_")]
        self.rng.shuffle(faults)
        each, faults_per_run = -(-messages // kills), -(-len(faults) // kills)
        coming = itertools.cycle(faults)
        (self.folder / "stream").touch()
        checks = {"engines__chat__recall": checked, "engines__chat__guard": checked}
        process = partial(ForkedBotProcess, self.folder, (self.telegram, self.discord), key=KEY, **checks)
        async with self.telegram, self.discord, process() as self.bot:
            await self.bot.says(*CONNECTED)
            for place in self.places:  # on Discord, the bot catches up only where it has been spoken to
                self.say(place)
            await until(lambda: len(self.telegram.sent) + len(self.discord.sent) == len(self.places))
            for kill in range(kills):
                if checked and kill % CATCH_UP_KILLS == CATCH_UP_KILLS - 1:
                    await self.settle()
                for fault in itertools.islice(coming, faults_per_run):
                    self.outcome.faults[fault.__name__.removeprefix("inject_")] += 1
                    await asyncio.gather(fault(), self.chatter(each // 3 // faults_per_run))
                if self.rng.random() < 0.75:  # or on a slow machine every kill would come before the first reply
                    await self.a_reply()
                await self.chatter(each // 3)
                await asyncio.sleep(self.rng.expovariate(30))
                await self.bot.kill()
                self.breaks.append(time.time())
                self.outcome.kills += 1
                await self.chatter(self.outcome.kills * each - self.outcome.messages)
                await self.bot.start()
                # Some runs are killed while they still catch up.
                await self.bot.says(*(CONNECTED if self.rng.random() < 0.8 else ["The engine is"]))
            await self.settle()
        return self.audit()

    def say(self, place):
        fake, user, chat = place
        self.outcome.messages += 1
        self.said[fake.name, user or chat].append(text := f"m{self.outcome.messages}")
        fake.say(user or self.rng.randrange(30, 33), text, self.group if chat == GROUP else chat, mention=bool(chat))

    async def chatter(self, count):
        for _ in range(count):
            self.say(self.rng.choice(self.places))
            await asyncio.sleep(self.rng.expovariate(40))

    async def a_reply(self):
        replies, deadline = "SELECT count(*) FROM replies", time.time() + SETTLING_SECONDS
        before = self.rows(replies)
        self.say(self.places[0])
        while self.rows(replies) == before and time.time() < deadline:
            await asyncio.sleep(0.05)

    async def inject_refusals(self):
        slow_down = {"message": "Slow down", "retry_after": 0.1, "global": False}
        self.telegram.failures += [telegram.refusal(429, "Slow down", retry_after=1), telegram.refusal(500, "Oops")]
        self.discord.failures += [discord.answer(slow_down, 429, Via="1.1 google"), discord.answer({}, 503)]

    async def inject_dropped_connections(self):
        await asyncio.sleep(self.rng.uniform(0, 0.2))
        self.breaks.append(time.time())
        self.telegram.drop_connections()
        self.discord.drop_connections()

    async def inject_second_poller(self):
        self.telegram.rival = True
        await asyncio.sleep(0.4)
        self.telegram.rival = False

    async def inject_revoked_token(self):
        fake = self.rng.choice([self.telegram, self.discord])
        token, fake.token = fake.token, "revoked"
        await asyncio.sleep(0.4)
        fake.token = token

    async def inject_blocked_bot_and_deleted_thread(self):
        self.telegram.blocked_by.add(BLOCKER)
        self.discord.deleted.add(discord.THREAD)
        self.places = [place for place in self.places if place[2] != discord.THREAD]

    async def inject_new_group_id(self):
        old, self.group = self.group, self.group - 1
        self.telegram.moved = dict.fromkeys([*self.telegram.moved, old], self.group)
        self.telegram.say(30, "", old, migrate_to_chat_id=self.group)

    async def inject_full_disk(self):
        """No file of the process can be written. SQLite reports that as an I/O error."""
        resource.prlimit(self.bot.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        await asyncio.sleep(0.6)
        resource.prlimit(self.bot.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

    async def inject_locked_database(self):
        with closing(sqlite3.connect(self.database, timeout=60, check_same_thread=False)) as connection:
            await asyncio.to_thread(connection.execute, "BEGIN IMMEDIATE")
            await asyncio.sleep(0.6)

    async def inject_engine_crash(self):
        (self.folder / "crash").touch()

    async def inject_engine_hang(self):
        (self.folder / "hang").touch()

    def rows(self, query):
        with closing(sqlite3.connect(self.database, timeout=60)) as connection:
            return connection.execute(query).fetchall()

    async def settle(self):
        waiting = (
            "SELECT id FROM inbox WHERE state = 'turn' UNION ALL SELECT id FROM outbox "
            "UNION ALL SELECT 1 FROM state WHERE key LIKE 'preview %'"
        )
        await self.bot.says(*CONNECTED)
        deadline = time.time() + SETTLING_SECONDS
        while (self.rows(waiting) or self.telegram.updates) and time.time() < deadline:
            await asyncio.sleep(0.2)

    def audit(self):
        outcome = self.outcome
        outcome.states.update(dict(self.rows("SELECT state, count(*) FROM inbox GROUP BY state")))
        outcome.given_up = len(self.rows("SELECT id FROM messages WHERE undone"))
        stored, arrived = defaultdict(list), defaultdict(list)
        for chat, thread, own, text in self.rows(
            "SELECT chat_id, thread, own, text FROM messages JOIN conversations c ON c.id = conversation_id "
            "WHERE position > 0 ORDER BY messages.id"  # after the greeting
        ):
            platform, number = chat.split(":")
            stored[platform, max(GROUP, int(thread or number)), own].append(cipher_for(KEY).decrypt(text).decode())
        for fake in (self.telegram, self.discord):
            outcome.withdrawn += len(fake.withdrawn)
            for sent in fake.sent:
                outcome.streamed += bool(sent.earlier)
                if sent.text.endswith(UNFINISHED):
                    self.note_stump(fake, sent)
                elif re.match("Heard_m", sent.text):
                    self.note_arrival(fake, arrived[fake.name, max(GROUP, sent.thread or sent.chat)], sent)
        for place, said in self.said.items():
            heard, replies = stored[*place, False], stored[*place, True]
            delivered = [sent.text for sent in arrived[place]]
            if place[1] == discord.THREAD:  # what the bot had not read went with the thread
                said = said[: len(heard)]
            if place[1] in (BLOCKER, discord.THREAD):
                replies = replies[: len(delivered)]
            outcome.lost += [text for text in said if heard.count(text) != 1]
            outcome.undelivered += [text for text in replies if text not in delivered]
            if heard != said or delivered != replies:
                outcome.disordered.append(place)
        return outcome

    def note_stump(self, fake, sent):
        """A bot cannot read a Telegram chat, nor reach a deleted thread or a group under its old id."""
        if sent.thread in self.discord.deleted or sent.chat in self.telegram.moved:
            return
        if fake is self.telegram and any(abs(sent.at - at) < 0.5 for at in self.breaks):
            self.outcome.unfindable += 1
        else:
            self.outcome.stumps.append(sent.text)

    def note_arrival(self, fake, earlier, sent):
        if not earlier or earlier[-1].text != sent.text:
            earlier.append(sent)
            return
        # The platform may read a request a moment after its sender died.
        self.outcome.repeats += 1
        self.outcome.discord_repeats += fake is self.discord
        self.outcome.unexplained_repeats += not any(earlier[-1].at - 0.5 < at < sent.at for at in self.breaks)

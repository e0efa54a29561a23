"""Two real processes on one PostgreSQL database."""

import asyncio
import re

import pytest

from tests.fakes.discord import CHANNEL, FakeDiscord
from tests.fakes.server import until
from tests.fakes.telegram import FakeTelegram
from tests.faults.harness import KEY
from tests.faults.process import BotProcess

pytestmark = pytest.mark.slow

OWNER = 1
USERS = range(10, 40)


def heard(fake, chat):
    """Each message that the replies in a chat answered, in order. A reply that a kill repeated counts once."""
    replies = dict.fromkeys(sent.text for sent in fake.sent if sent.chat == chat)
    return re.findall(r"m\d+", " ".join(replies))


async def test_they_share_the_turns_with_one_poller_and_survive_each_other(tmp_path, postgres_url):
    settings = {"key": KEY, "database__url": postgres_url, "engine__batch_chats": 1, "discord__shards": 2}
    async with (
        FakeTelegram() as telegram,
        FakeDiscord() as discord,
        BotProcess(tmp_path, [telegram, discord], "first", **settings) as first,
    ):
        await first.says("Telegram is connected", "Discord is connected")
        async with BotProcess(tmp_path, [telegram, discord], "second", **settings) as second:
            await second.says("Discord is connected")
            assert set(discord.shards) == {(0, 2), (1, 2)}
            discord.say(10, "m1")
            discord.say(10, "m2", CHANNEL, mention=True)
            await until(lambda: len(discord.sent) == 2)
            # Private chats are the first shard's, and this server is the second's.
            assert {sent.text for sent in discord.sent} == {
                f"Heard_m1_in_{first.process.pid}.",
                f"Heard_m2_in_{second.process.pid}.",
            }

            async def round_of(number):
                for user in USERS:
                    telegram.say(user, f"m{number}")
                await asyncio.sleep(0.2)

            for number in range(3):
                await round_of(number)
            await until(lambda: all(len(heard(telegram, user)) == 3 for user in USERS))
            assert {int(sent.text.split("_")[-1][:-1]) for sent in telegram.sent} == {
                first.process.pid,
                second.process.pid,
            }
            assert telegram.most_open_polls == 1
            assert "Telegram is connected" not in second.said

            await round_of(3)
            await first.kill()
            await round_of(4)
            await until(lambda: all("m4" in heard(telegram, user) for user in USERS))
            assert all(heard(telegram, user) == ["m0", "m1", "m2", "m3", "m4"] for user in USERS)


async def test_a_bot_that_loses_its_locks_stops(tmp_path, postgres_url):
    import psycopg

    async with FakeTelegram() as fake, BotProcess(tmp_path, [fake], key=KEY, database__url=postgres_url) as bot:
        await bot.says("Telegram is connected")
        with psycopg.connect(postgres_url) as connection:
            connection.execute("SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory'")
        assert await bot.process.wait() == 1
        await bot.says("was lost, and with it this bot's locks")

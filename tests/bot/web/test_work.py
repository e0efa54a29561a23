import asyncio

import pytest

from bot.ops.health import Health
from bot.web.work import Jobs, SlowReads


class Reader:
    """Each read gives its own number, once it is let."""

    def __init__(self):
        self.jobs, self.may_end, self.begun = Jobs(Health()), asyncio.Event(), 0
        self.reads = SlowReads(self.jobs)

    async def read(self):
        self.begun = number = self.begun + 1
        await self.may_end.wait()
        return number

    async def open(self):
        return await self.reads.get("page", self.read, is_asking_again=False)

    async def ask_again(self):
        return await self.reads.get("page", self.read, is_asking_again=True)


async def test_a_quick_read_comes_with_its_page(monkeypatch):
    monkeypatch.setattr("bot.web.work.PAGE_WAITS_SECONDS", 60)
    (reader := Reader()).may_end.set()
    assert await reader.open() == 1


async def test_a_slow_read_is_picked_up_later_unless_a_job_has_ended_since_it_began():
    reader = Reader()
    assert await reader.open() is None
    reader.may_end.set()
    assert await reader.ask_again() == 1
    reader.may_end.clear()
    assert await reader.open() is None
    reader.jobs.start("Scoring", "/review", lambda job: asyncio.sleep(0, "Done."))
    reader.may_end.set()
    while reader.jobs.unfinished():
        await asyncio.sleep(0)
    assert await reader.ask_again() == 3


@pytest.mark.parametrize("has_ended", [False, True])
async def test_a_page_is_not_given_the_read_of_one_that_was_left(has_ended):
    reader = Reader()
    assert await reader.open() is None
    reader.may_end.set()
    if has_ended:
        await asyncio.sleep(0.01)
    assert (await reader.open() or await reader.ask_again()) == 2

import asyncio

from bot.ops.health import Health
from bot.web.work import Jobs, SlowReads


async def test_a_slow_read_is_picked_up_later_unless_a_job_has_ended_since_it_began():
    reads, may_end, begun = SlowReads(jobs := Jobs(Health())), asyncio.Event(), []

    async def read():
        begun.append(number := len(begun) + 1)
        await may_end.wait()
        return number

    assert await reads.get("page", read) is None
    may_end.set()
    assert await reads.get("page", read) == 1
    may_end.clear()
    assert await reads.get("page", read) is None
    jobs.start("Scoring", "/review", lambda job: asyncio.sleep(0, "Done."))
    may_end.set()
    await asyncio.sleep(0.01)
    assert await reads.get("page", read) == 3

"""What scoring costs: seconds for a reply, and the wait that it adds to a live turn."""

import asyncio
import time

from benchmarks.measuring import peak_gigabytes
from benchmarks.workload import ODILE, QUESTIONS
from engine.api import ReplyRequest, ScoreRequest, alternating
from engine.hosting.local import LocalEngines
from engine.research.training.lesson_files import rows
from engine.settings import EngineSettings, HostSettings


async def main() -> None:
    turns = [turn for row in rows("small_talk.txt") for turn in row]
    requests = [ScoreRequest(ODILE, alternating(turns[end - 9 : end]), turns[end]) for end in range(9, len(turns), 2)]
    engine = LocalEngines(HostSettings(), {"chat": EngineSettings(seed=0)})
    await engine.score(requests[:2])
    started = time.perf_counter()
    await engine.score(requests[2:22])
    print(f"{(time.perf_counter() - started) / 20:.2f} s a reply, on {engine.models.placement}")

    async def turn(question: str, scored: int) -> float:
        """From when the message comes, after a pause in which scoring is under way."""
        while engine.reads_ahead:
            await asyncio.sleep(0.1)
        await engine.forget()
        scoring = asyncio.create_task(engine.score(requests * scored))
        await asyncio.sleep(2)
        started = time.perf_counter()
        await engine.reply(ReplyRequest("chat", ODILE, alternating([question])))
        scoring.cancel()
        return time.perf_counter() - started

    await engine.prepare("chat", ODILE, "")
    await turn("Hello.", 0)
    alone, beside = 0.0, 0.0
    for question in QUESTIONS:
        alone += await turn(question, 0)
        beside += await turn(question, 10)
    print(f"Turns beside scoring take {beside / alone:.2f} times as long")
    print(f"Peak memory: {peak_gigabytes():.1f} GB")


if __name__ == "__main__":
    asyncio.run(main())

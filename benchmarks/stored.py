"""What must not grow with the database: a turn's own cost, and a report's time and memory. Also card import."""

import json
import random
import time
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from sqlalchemy import func, insert, select, update

from benchmarks.measuring import peak_gigabytes
from benchmarks.workload import ODILE, QUESTIONS
from bot.app import open_database
from bot.chat.aftermath import Cost, finish_exchange
from bot.chat.bursts import next_burst
from bot.chat.turns import begin_exchange
from bot.config.settings import Config, Settings
from bot.messages import Incoming, Place
from bot.personas.files import read_file
from bot.personas.library import save, speaking
from bot.platforms.terminal import Terminal
from bot.reports.archive import Archive
from bot.reports.building import build_report
from bot.services import Services
from engine.api import Reply
from engine.hosting.local import LocalEngines
from storage.database import Database
from storage.tables import ConversationRow, MemoryRow, MessageRow, ReplyRow

USER = "terminal:kit"
PLACE = Place(USER, private=True)
CHUNK = 5000


def fill(db: Database, user: str, replies: int) -> None:
    """One conversation, all of it today, with a tenth repaired, a tenth flagged and a memory from every fifth."""
    with db.transaction() as store:
        store.users.ensure(user)
        store.chats.ensure(user, private=True)
        version = speaking(store, Place(user, private=True))
        conversation = store.conversations.open(user, "", version.persona_id)
    now, rng = time.time(), random.Random(0)
    message = {"conversation_id": conversation, "user_id": user, "created_at": now, "author": "Kit"}
    reply = {"chat_id": user, "user_id": user, "persona_version_id": version.id, "engine": "chat", "created_at": now}
    reply |= {"timings": {}, "judge_version": "1", "c": 0, "ue": 0, "ue_pairs": 4, "against_fact": True}
    trace = json.dumps({"first_draft": QUESTIONS[0], "conflict": ODILE.facts[1]})
    with db.backend.pool.begin() as connection:
        first = (connection.scalar(select(func.max(MessageRow.id))) or 0) + 1
        for start in range(0, replies, CHUNK):
            numbers = range(start, min(start + CHUNK, replies))
            positions = range(2 * numbers.start, 2 * numbers.stop)
            connection.execute(
                insert(MessageRow),
                [message | {"position": n, "own": n % 2, "text": QUESTIONS[n % 4]} for n in positions],
            )
            rows = [
                reply
                | {"prompt_id": first + 2 * n, "message_id": first + 2 * n + 1}
                | {"seconds": 1 + rng.random(), "trace": trace}
                | {"outcome": "clean" if n % 10 else "repaired", "contradiction": rng.random(), "flagged": n % 10 == 1}
                | {"against": ODILE.facts[0] if n % 10 == 1 else None}
                for n in numbers
            ]
            connection.execute(insert(ReplyRow), rows)
            memory = {"conversation_id": conversation, "about": user, "name": "Kit"}
            connection.execute(
                insert(MemoryRow),
                [memory | {"message_id": first + 2 * n, "text": f"I own boat {n}."} for n in numbers[::5]],
            )
        connection.execute(update(ConversationRow).filter_by(id=conversation).values(length=2 * replies))


def turn_milliseconds(config: Config, db: Database) -> float:
    services = Services(config, db, LocalEngines(config.settings.engine, {}), {"terminal": Terminal("kit")})
    taken = []
    for number in range(15):
        with db.transaction() as store:
            store.inbox.add(str(number), USER, USER, "turn", Incoming(str(number), PLACE, USER, "Kit", "Hello.").dump())
        started = time.perf_counter()
        with db.transaction() as store:
            burst = next_burst(store, USER)
            assert burst
            turn = begin_exchange(store, burst, services)
        with db.transaction() as store:
            finish_exchange(store, turn, Reply("Hello.", "Hello."), Cost(1.0, ()), services)
        taken.append(time.perf_counter() - started)
    return 1000 * median(taken)


def import_seconds(db: Database, entries: int) -> float:
    content = "{{char}} once crossed the river at the old ford. The bridge there fell long ago. " * 5
    book = {"entries": [{"keys": [f"place {n}"], "content": f"Place {n} is far. {content}"} for n in range(entries)]}
    data = json.dumps(
        {"spec": "chara_card_v2", "data": {"name": f"Mara {entries}", "first_mes": "Hi.", "character_book": book}}
    )
    started = time.perf_counter()
    with db.transaction() as store:
        save(store, f"card-{len(data)}", read_file("card.json", data.encode()).persona, None)
    return time.perf_counter() - started


def main() -> None:
    for replies in (50, 5_000, 100_000):
        with TemporaryDirectory() as home, open_database(config := Config(Settings(), Path(home))) as db:
            fill(db, USER, replies)
            print(
                f"{2 * replies:,} stored messages: a turn's database work takes {turn_milliseconds(config, db):.1f} ms"
            )
            if replies < 100_000:
                continue
            started = time.perf_counter()
            with db.snapshot() as store:
                report = build_report(store, datetime.now(UTC).date(), config.settings.reports.zone, None, True)
            Archive(config.reports_folder).write(report)
            print(f"A report on {report.total.replies:,} replies: {time.perf_counter() - started:.1f} s")
            print(*(f"A card with {n:,} lore entries: {import_seconds(db, n):.2f} s" for n in (100, 1000)), sep="\n")
    print(f"Peak resident memory: {1024 * peak_gigabytes():.0f} MB")


if __name__ == "__main__":
    main()

"""How long each of the dashboard's pages takes to open with a million stored messages, and to have all its figures."""

import asyncio
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import aiohttp
from sqlalchemy import update

from benchmarks.stored import fill
from bot.actions import signing_in
from bot.actions.rights import OPERATOR
from bot.app import engines_for, open_database
from bot.config.settings import Config, Settings, WebSettings
from bot.services import Services
from bot.web.site import dashboard
from bot.web.visit import ASKING_AGAIN
from storage.cipher import new_key
from storage.tables import ChatRow, ReplyRow
from tests.fakes.ports import free_port

GROUPS, REPLIES, DAYS, TRIES = 50, 500_000, 30, 3
PAGES = (
    "/",
    "/characters",
    "/characters/odile",
    "/try",
    "/review",
    "/reports",
    "/chats",
    "/chats/telegram:-1",
    "/settings",
)


async def measure(services: Services) -> None:
    async with dashboard(services), aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as http:
        async with http.get(await services.db.write(signing_in.link, OPERATOR), allow_redirects=False) as response:
            address = str(response.url.origin())

        async def is_whole(path: str, headers: dict[str, str] | None = None) -> bool:
            async with http.get(address + path, headers=headers, raise_for_status=True) as response:
                return "data-waiting" not in await response.text()

        for path in PAGES:
            opened, whole = [], []
            for _ in range(TRIES):
                started, is_done = time.perf_counter(), await is_whole(path)
                opened.append(time.perf_counter() - started)
                while not is_done:
                    is_done = await is_whole(path, {ASKING_AGAIN: "1"})
                whole.append(time.perf_counter() - started)
            print(f"{path:20} opens in {1000 * max(opened):.0f} ms at most, and is whole in {1000 * median(whole):.0f}")


def main() -> None:
    settings = Settings(web=WebSettings(port=free_port()))
    with TemporaryDirectory() as home:
        config = Config(settings, Path(home), key=new_key(), file=Path(home, "config.toml"))
        with open_database(config) as db:
            for group in range(1, GROUPS + 1):
                fill(db, f"telegram:-{group}", REPLIES // GROUPS)
            with db.backend.pool.begin() as connection:
                ago = (REPLIES - ReplyRow.id) * (DAYS * 86_400 / REPLIES)
                connection.execute(update(ReplyRow).values(created_at=time.time() - ago))
                connection.execute(update(ChatRow).values(private=False))
            asyncio.run(measure(Services(config, db, engines_for(config), {})))


if __name__ == "__main__":
    main()

import re
import shutil
from contextlib import asynccontextmanager

import aiohttp
import pytest

from bot.actions import signing_in
from bot.actions.rights import OPERATOR
from bot.web.site import dashboard
from bot.web.visit import ASKING_AGAIN
from tests.conftest import missing
from tests.fakes.ports import free_port

QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


class Site:
    """The dashboard of a running bot, as its pages' script talks to it."""

    def __init__(self, bot, http):
        self.bot, self.http, self.token = bot, http, ""

    async def link(self, actor=OPERATOR):
        return await self.bot.db.write(signing_in.link, actor)

    async def sign_in(self, link=None):
        async with self.http.get(link or await self.link()) as response:
            self.address = str(response.url.origin())
            self.token = re.search(r'name="token" content="(\w+)"', await response.text())[1]

    async def get(self, path, status=200, **headers):
        """Once it waits for no slow read and no job."""
        while True:
            async with self.http.get(self.address + path, headers=headers) as response:
                text = await response.text()
                assert response.status == status, text
            if " data-waiting" not in text or path == "/setup":
                return text
            headers[ASKING_AGAIN] = "1"

    async def post(self, path, data=None, status=200, file=None, **headers):
        if file:
            (data := aiohttp.FormData()).add_field("file", file[1], filename=file[0])
        async with self.http.post(
            self.address + path, data=data, headers={"X-Token": self.token} | headers
        ) as response:
            assert response.status == status, await response.text()
            return await response.json() if response.content_type == "application/json" else await response.text()


@asynccontextmanager
async def site_of(bot):
    bot.services.health.ready = True
    async with dashboard(bot.services), aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as http:
        await (site := Site(bot, http)).sign_in()
        yield site
    assert "the dashboard" not in bot.services.health.failures


@pytest.fixture(autouse=True)
def every_read_is_slow(monkeypatch):
    """As with a great many rows, so that a page takes the same path on a fast machine as on a busy one."""
    monkeypatch.setattr("bot.web.work.PAGE_WAITS_SECONDS", 0)


@pytest.fixture
async def site(unstarted):
    async with site_of(await unstarted.start(web__port=free_port())) as site:
        yield site


@pytest.fixture
async def page():
    """A real browser's. A script's error, or anything that the page's policy blocks, fails the test."""
    from playwright.async_api import async_playwright

    if not (chromium := shutil.which("chromium")):
        missing("Chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=[*QUIET, LOOPBACK_ONLY])
        page, faults = await browser.new_page(), []
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        page.on("dialog", lambda dialog: dialog.accept() if dialog.type != "alert" else faults.append("an alert"))
        yield page
        await browser.close()
    assert not faults

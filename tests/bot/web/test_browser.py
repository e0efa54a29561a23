"""The pages' main jobs, in a real browser."""

import asyncio
import json
import os
import sys
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.bot.chat.test_media import PHOTO
from tests.bot.conftest import ALICE, OWNER
from tests.bot.web.test_pages import persona
from tests.fakes import discord
from tests.fakes.model_server import MODEL, FakeModelServer
from tests.fakes.ports import free_port
from tests.fakes.server import until

pytestmark = pytest.mark.slow
expect.set_options(timeout=120_000)

CARD = {
    "name": "Ada",
    "description": "Ada restores old clocks. She has never been on a boat.",
    "first_mes": "Mind the springs.",
}
FACTS = "I restore old clocks.\nI have never been on a boat."
SLIP = "I was out rowing my boat on the lake."
PAGES = [
    "/?anyway=1",
    "/setup",
    "/characters",
    "/characters/odile",
    "/characters/odile/lore",
    "/characters/odile/lore/new",
]
PAGES += ["/characters/odile/versions", "/try", "/review", "/reports", "/chats", "/chats/telegram:-100", "/settings"]


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).click()


async def go(page, name):
    await page.get_by_role("link", name=name).first.click()


async def answer(fake, act, *args, **kwargs):
    count = len(fake.sent)
    act(*args, **kwargs)
    return (await until(lambda: fake.sent[count:]))[0]


async def test_from_nothing_to_a_card_on_discord_and_a_mended_slip(page, monkeypatch):
    monkeypatch.setenv("STAYTRUE_WEB__PORT", str(free_port()))
    async with discord.FakeDiscord() as fake, FakeModelServer(key="sk-right") as server:
        environment = os.environ | fake.environment | {"DISCORD_BOT_TOKEN": ""}
        with Path("log").open("w") as log:
            command = sys.executable, "-m", "bot", "web"
            process = await asyncio.create_subprocess_exec(*command, stdout=-1, stderr=log, env=environment)
        try:
            await page.goto((await process.stdout.readline()).decode().strip())
            await _set_up(page, fake, server)
            await _bring_a_card(page, fake, server)
            await _mend_a_slip(page, fake, server)
            second = await asyncio.create_subprocess_exec(*command, stdout=-1, env=environment)
            (link,) = (await second.communicate())[0].decode().splitlines()
            await page.context.clear_cookies()
            await page.goto(link)
            await expect(page.get_by_text("The busiest chats")).to_be_visible()
            process.terminate()
            assert await process.wait() == 0
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()
            print(said := Path("log").read_text())
    assert not any(text in said for text in ("Traceback", "sk-right", discord.TOKEN, "sign-in/"))


async def _set_up(page, fake, server):
    await page.get_by_label("Server's address").fill(server.url)
    await page.get_by_label("API key").fill("sk-right")
    await press(page, "List its models")
    await page.get_by_role("combobox", name="Server's model").select_option(MODEL)
    await press(page, "Use this server")
    await expect(page.locator("#model")).to_contain_text(f"In use: {MODEL}")
    await page.get_by_label("Discord token").fill("mistyped")
    await press(page, "Check Discord and connect")
    await expect(page.locator("#discord .field .error")).to_contain_text("refused the token")
    await page.get_by_label("Discord token").fill(discord.TOKEN)
    await press(page, "Check Discord and connect")
    assert "oauth2/authorize" in await page.get_by_role("link", name="Invite it").get_attribute("href")
    await expect(page.locator("#discord")).to_contain_text("Connected as")
    await answer(fake, fake.command, OWNER, await page.locator("#owner code").inner_text())
    await expect(page.locator("#owner")).to_contain_text("Owned by discord:1")


async def _bring_a_card(page, fake, server):
    server.replies = [FACTS]
    await go(page, "Go to the characters")
    file = {"name": "ada.json", "mimeType": "application/json", "buffer": json.dumps(CARD).encode()}
    await page.get_by_label("Drop character cards").set_input_files(file)
    await go(page, "Open it")
    await expect(page.get_by_label("Facts", exact=True)).to_have_value(FACTS)
    await press(page, "Make the default")
    await expect(page.locator("#heading")).to_contain_text("The default")
    server.replies = ["Clocks, mostly."]
    sent = await answer(fake, fake.say, ALICE, "What do you do?", discord.CHANNEL, mention=True)
    assert (sent.text, "Ada restores" in server.prompt) == ("Clocks, mostly.", True)


async def _mend_a_slip(page, fake, server):
    await go(page, "Chats")
    await go(page, "#general")
    await page.get_by_label("Guard").select_option("watch")
    await press(page, "Save")
    await expect(page.locator("#toast")).to_contain_text("Saved")
    server.replies = [SLIP]
    slip = await answer(fake, fake.say, ALICE, "Where were you?", discord.CHANNEL, mention=True)
    await go(page, "Review")
    await press(page, "Read them now")
    await page.locator("article", has_text=SLIP).get_by_role("button", name="Delete the reply").click()
    await until(lambda: slip in fake.withdrawn)


async def test_an_error_loses_nothing_and_an_unsaved_edit_is_tried_by_keyboard(site, page):
    await page.goto(await site.link())
    await page.goto(f"{site.address}/characters/odile")
    await page.get_by_label("Facts", exact=True).fill("I am a mermaid.")
    await page.get_by_label("Name").fill("")
    await page.keyboard.press("Enter")
    await expect(page.get_by_label("Name")).to_have_attribute("aria-invalid", "true")
    await page.keyboard.type("Marina")
    site.bot.writer.say("*waves* <img src=x onerror=alert(1)> Hello.")
    await page.get_by_label("Your message").fill("Hi.")
    await page.keyboard.press("Enter")
    await expect(page.locator(".turn .why")).to_contain_text("Nothing was recalled")
    await expect(page.locator(".turn .said")).to_contain_text("<img src=x")
    assert (site.bot.writer.contexts[-1].facts, (await persona(site)).name) == (("I am a mermaid.",), "Odile")

    await site.post("/characters/odile", {"facts": "I am a selkie."})
    await press(page, "Save")
    await expect(page.locator(".field .error")).to_contain_text("I am a selkie.")
    await press(page, "Save")
    await expect(page.get_by_role("heading", name="Marina")).to_be_visible()
    assert (await persona(site)).facts == ("I am a mermaid.",)


async def test_the_trial_chat_takes_a_picture(site, page):
    await page.goto(await site.link())
    await go(page, "Try it")
    await page.get_by_label("Add a picture").set_input_files(
        {"name": "a.jpg", "mimeType": "image/jpeg", "buffer": PHOTO}
    )
    await press(page, "Send")
    await expect(page.locator(".why")).to_contain_text("Seen in the picture")
    assert "which you can see" in site.bot.heard()[0]


async def test_saving_one_section_keeps_what_is_typed_in_another(site, page):
    await page.goto(await site.link())
    await go(page, "Settings")
    await page.get_by_label("Time zone").fill("Lisbon")
    await page.get_by_label("Messages a minute, for each person").fill("5")
    await press(page, "Save limits")
    await expect(page.get_by_role("button", name="Restart now")).to_be_visible()
    await expect(page.get_by_label("Time zone")).to_have_value("Lisbon")
    assert "server_tokens" not in "".join(
        line for line in Path("config.toml").read_text().splitlines() if line[:1] != "#"
    )


async def test_every_page_fits_a_phone_and_names_its_controls(site, page):
    await site.bot.send(ALICE, "Hi.", site.bot.group)
    await page.set_viewport_size({"width": 360, "height": 740})
    await page.goto(await site.link())
    unnamed = "all => all.filter(one => !one.labels.length && !one.ariaLabel).map(one => one.name)"
    for path in PAGES:
        assert (await page.goto(site.address + path)).ok
        if path != "/setup":  # which waits for its owner
            await page.wait_for_selector("[data-waiting]", state="detached")
        assert await page.evaluate("document.documentElement.scrollWidth") <= 360, path
        assert not await page.locator("input:not([type=hidden]), select, textarea").evaluate_all(unnamed), path

"""The web chat in Chromium, with the real roles and a scripted model."""

import asyncio
import json
import re
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from playwright.async_api import expect

from tests.real.browser import PHONE, chromium, scrolls_sideways, watched_page
from tests.support.models import Gate, Say
from tests.support.redis import free_port
from tests.support.waiting import until
from tests.support.web import API_TOKEN, ask_for_pass, call
from tests.web.conftest import model, serving  # noqa: F401

STORY = " ".join(f"word{number}" for number in range(40))
TOOLS = {"tools": "examples/tools.py"}
HOSTILE = "<img src=x onerror=alert(1)> <script>alert(2)</script> 😀"
PICTURE = Path("docs/terminal.png")


@pytest.fixture
def roles(serving):  # noqa: F811
    return serving


@pytest.fixture
def script(model):  # noqa: F811
    return model.script


@asynccontextmanager
async def opened(url, **options):
    async with chromium() as browser, watched_page(browser, **options) as page:
        await page.goto(url)
        yield page


async def say(page, text):
    await page.get_by_role("textbox", name="Message").fill(text)
    await page.get_by_role("textbox", name="Message").press("Enter")


def texts(page):
    return page.locator("#entries .text")


async def test_a_reload_and_a_restart_in_mid_answer_show_every_word_once(roles, script):
    script(Say(STORY, gate=(gate := Gate(after=20))), "Second.")
    http = {"port": free_port(), "api_token": API_TOKEN}
    async with roles("agent", "delivery"), chromium() as browser, watched_page(browser) as page:
        addresses = []
        page.on("request", lambda request: addresses.append(request.url))
        async with roles("ingress", http=http) as port:
            issued = await ask_for_pass(port)
            await page.goto(issued["url"])
            await say(page, "Tell me")
            await expect(texts(page).last).to_contain_text("word15")
            await page.reload()
            await expect(texts(page).last).to_contain_text("word15")
            await expect(page.get_by_role("log")).to_be_empty()
        await expect(page.get_by_role("status")).to_have_text("Reconnecting…")
        await say(page, "And then?")
        await expect(page.get_by_text("Sending…")).to_be_visible()
        gate.open()
        async with roles("ingress", http=http):
            await expect(texts(page)).to_have_text(["Tell me", STORY, "And then?", "Second."])
            await expect(page.get_by_role("log")).to_contain_text("Second.")
            await expect(page.get_by_text("Sending…")).to_be_hidden()
        assert issued["token"] not in page.url + "".join(addresses)
        assert all(address.startswith(f"http://127.0.0.1:{port}/") for address in addresses)


async def test_a_question_whose_response_is_lost_is_asked_once_after_a_reload(roles, script):
    script("First.", "Second.")
    async with roles() as port, opened((await ask_for_pass(port))["url"]) as page:
        posts = []

        async def lose(route):
            posts.append((await route.fetch()).status)
            await route.abort()

        await page.route("**/messages", lose)
        await say(page, "Once")
        await until(lambda: len(posts) >= 2)
        await page.unroute_all(behavior="ignoreErrors")
        async with page.expect_response("**/messages"):
            await page.reload()
        await say(page, "Twice")
        await expect(texts(page).last).to_have_text("Second.")
        await expect(texts(page)).to_have_text(["Once", "First.", "Twice", "Second."])


async def test_what_people_and_models_write_stays_text_on_a_phone(roles, script):
    links = "[a](javascript:alert(3)) [b](https://example.com/b) https://example.com/c."
    script(f"{HOSTILE} **bold** {links}\n\n```html\n{HOSTILE * 5}\n```\n\n{'x' * 300} end")
    async with roles(web={"enabled": True, "title": HOSTILE}) as port:
        url = (await ask_for_pass(port))["url"]
        async with opened(url, color_scheme="dark", **PHONE) as page:
            await say(page, HOSTILE)
            await expect(texts(page)).to_have_text([HOSTILE, re.compile("x end$")])
            await expect(page.get_by_role("heading")).to_have_text(HOSTILE)
            await expect(page.locator("#entries strong")).to_have_text("bold")
            await expect(page.locator("#entries pre")).to_have_text(HOSTILE * 5)
            assert await page.locator("#entries :is(img, script)").count() == 0
            found = [await a.get_attribute("href") for a in await page.get_by_role("link").all()]
            assert found == ["https://example.com/b", "https://example.com/c"]
            assert not await scrolls_sideways(page)
            assert await page.locator("main").evaluate("m => m.scrollWidth <= m.clientWidth")


async def test_buttons_stop_and_files_by_keyboard(roles, script):
    note = ("write_note", {"title": "plan", "text": "Go."})
    script(Say(calls=[note]), "Here it is.", Say(STORY, gate=Gate(after=20)))
    agent = TOOLS | {"approve": "write_note"}
    async with roles(agent=agent) as port, opened((await ask_for_pass(port))["url"]) as page:
        async with page.expect_file_chooser() as choosing:
            await expect(page.get_by_role("textbox")).to_be_focused()
            await page.keyboard.press("Shift+Tab")
            await expect(page.get_by_role("button", name="Attach files")).to_be_focused()
            await page.keyboard.press("Enter")
        await (await choosing.value).set_files(PICTURE)
        await page.keyboard.type("Note this\n")
        await expect(page.get_by_role("img", name=PICTURE.name)).to_be_visible()
        await page.get_by_role("button", name="Approve").press("Enter")
        async with page.expect_download() as saving:
            await page.get_by_role("button", name="plan.md").press("Enter")
        saved = await (await saving.value).path()
        assert await asyncio.to_thread(saved.read_text) == "# plan\n\nGo.\n"
        await expect(page.get_by_role("button", name="Approve")).to_be_hidden()
        await say(page, "Tell me")
        await expect(texts(page).last).to_contain_text("word15")
        await expect(page.get_by_role("button", name="Stop")).to_be_visible()
        await page.keyboard.press("Escape")
        await expect(page.get_by_role("button", name="Stop")).to_be_hidden()
        await expect(texts(page).last).not_to_contain_text("word39")


async def test_a_message_past_the_quota_is_explained_and_stays_in_the_box(roles):
    limits = {"user_file_bytes": 1000}
    async with roles(limits=limits) as port, opened((await ask_for_pass(port))["url"]) as page:
        await page.get_by_role("textbox").fill("Look")
        await page.locator("#picker").set_input_files(PICTURE)
        await page.get_by_role("textbox").press("Enter")
        await expect(page.get_by_role("alert")).to_contain_text("That was not sent: there is")
        await expect(page.get_by_role("textbox")).to_have_value("Look")
        await expect(page.get_by_role("button", name=f"Remove {PICTURE.name}")).to_be_visible()
        await expect(page.locator("#entries li")).to_have_count(0)


async def test_a_running_tool_shows_until_the_answer_takes_its_place(roles, script):
    dates = {"start": "2026-01-01", "end": "2026-01-03"}
    script(Say(calls=[("days_between", dates)]), Say("Two days.", gate=(gate := Gate())))
    async with roles(agent=TOOLS) as port, opened((await ask_for_pass(port))["url"]) as page:
        await say(page, "How long?")
        await expect(page.locator(".status")).to_contain_text("days_between")
        gate.open()
        await expect(texts(page)).to_have_text(["How long?", "Two days."])


async def test_the_manuals_steps_put_a_chat_in_a_page_and_renew_its_pass(roles):
    manual = await asyncio.to_thread(Path("docs/platforms/web.md").read_text)
    frame, wanted = re.search("<iframe.*</iframe>", manual)[0], re.search("-d '(.*)'", manual)[1]

    async def new_link():
        return (await ask_for_pass(port, "web:customer-42", **json.loads(wanted)))["url"]

    async def shop(request):
        listener = "<script>onmessage = ({data}) => document.title = data.type</script>"
        html = listener + frame.replace("URL", await new_link())
        return web.Response(text=html, content_type="text/html")

    app = web.Application()
    app.router.add_get("/", shop)
    async with Server(app) as server, chromium() as browser:
        origin = f"http://localhost:{server.port}"
        async with roles(web={"enabled": True, "origins": origin}) as port:
            async with watched_page(browser) as page:
                await page.goto(origin)
                chat = page.frame_locator("iframe")
                await say(chat, "Hello")
                await expect(texts(chat)).to_have_text(["Hello", "ok"])
                passes = f"http://127.0.0.1:{port}/v1/chats/web:customer-42/tokens"
                await call("DELETE", passes, API_TOKEN)
                await expect(page).to_have_title("lastword:expired")
                await expect(chat.get_by_role("alert")).to_contain_text("expired")
                await page.locator("iframe").evaluate("(f, url) => f.src = url", await new_link())
                await say(chat, "Again")
                await expect(texts(chat)).to_have_text(["Hello", "ok", "Again", "ok"])
            unlisted = await browser.new_page()
            async with unlisted.expect_console_message(lambda m: "frame-ancestors" in m.text):
                await unlisted.goto(f"http://127.0.0.1:{server.port}")

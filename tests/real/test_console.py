"""The console in Chromium."""

import pytest
from playwright.async_api import expect

from tests.real.browser import PHONE, chromium, scrolls_sideways, watched_page
from tests.support.console import MARKUP, TOKEN, operated
from tests.support.models import Gate, Say
from tests.support.pipeline import CHAT
from tests.support.waiting import until


@pytest.fixture
async def browser():
    async with chromium() as browser:
        yield browser


@pytest.fixture
async def fleet(pipeline):
    async with operated(pipeline, name=f"Ada {MARKUP}", text=MARKUP + "x" * 300) as fleet:
        yield fleet


async def sign_in(page, fleet, token=TOKEN):
    await page.goto(f"{fleet.url}/console")
    await expect(page.get_by_label("The API's token")).to_be_focused()
    await page.keyboard.type(f"{token}\n")


async def tab_to(page, target):
    await expect(target).to_be_visible()
    for _ in range(40):
        if await target.evaluate("target => target === document.activeElement"):
            return
        await page.keyboard.press("Tab")
    pytest.fail("the keyboard does not reach it")


async def press(page, role, name):
    await tab_to(page, page.get_by_role(role, name=name, exact=True).first)
    await page.keyboard.press("Enter")


async def offer(fleet):
    choices = [{"id": "yes", "label": "<img src=x>"}, {"id": "no", "label": "No"}]
    offer = {"text": MARKUP, "detail": MARKUP * 20, "choices": choices}
    response = await fleet.http.post(f"/v1/chats/{CHAT}/prompts", json=offer)
    assert response.status == 200, await response.text()
    return (await response.json())["id"]


async def test_the_keyboard_leads_from_a_name_to_a_timeline(browser, fleet, pipeline):
    await until(lambda: pipeline.redis("ZCARD", "samples"))  # An empty chart has nothing to read.
    async with watched_page(browser) as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        await sign_in(page, fleet, "wröng")
        await expect(page.get_by_role("alert")).to_contain_text("not the API's token")
        await page.keyboard.type(f" {TOKEN} \n")
        await tab_to(page, page.get_by_role("img", name="Workers"))
        await page.keyboard.press("ArrowLeft")
        await expect(page.locator(".chart", has_text="Workers")).not_to_contain_text("latest")

        await press(page, "link", "Chats")
        await expect(page.get_by_role("searchbox")).to_be_focused()
        await page.keyboard.type("ADA\n")
        await press(page, "link", "Their turns in all these chats")
        await press(page, "link", fleet.answered)
        await expect(page.locator(".timeline b")).to_contain_text(["accepted", "final", "ack"])
        await expect(page.locator(".text").first).to_contain_text("<img src=x onerror=alert(1)>")
        assert await page.locator("main img").count() == 0

        await page.reload()
        await expect(page.get_by_role("heading", name=f"Turn {fleet.answered}")).to_be_visible()
        await press(page, "button", "Sign out")
        await expect(page.get_by_label("The API's token")).to_be_visible()
        assert await page.evaluate("sessionStorage.length + localStorage.length") == 0
        assert all(url.startswith(fleet.url) and TOKEN not in url for url in requests)


async def test_failures_are_retried_and_a_prompt_is_decided(browser, fleet, pipeline):
    async with watched_page(browser) as page:
        await sign_in(page, fleet)
        await press(page, "link", "Failures")
        for button, text in [
            ("Ask again", "It is on its way."),
            ("Send again", "Your parcel is on its way."),
        ]:
            await press(page, "button", button)
            await pipeline.shows(text)
        await expect(page.get_by_role("status")).to_contain_text(["Asked again", "Sent again"])

        prompt = await offer(fleet)
        await press(page, "link", "Prompts")
        await press(page, "button", "No")
        await expect(page.get_by_role("status")).to_have_text("You chose No.")
        assert (await pipeline.store.prompts.get(prompt)).prompt.decision.choice == "no"


async def schedule(fleet):
    question = {
        "text": MARKUP,
        "cron": "0 9 29 feb *",
        "time_zone": "Europe/Berlin",
        "owner": "1001",
    }
    response = await fleet.http.post(f"/v1/chats/{CHAT}/messages", json=question)
    assert response.status == 200, await response.text()


async def test_what_recurs_is_listed_and_cancelled(browser, fleet, pipeline):
    await schedule(fleet)
    async with watched_page(browser) as page:
        await sign_in(page, fleet)
        await press(page, "link", "Scheduled")
        await expect(page.locator("tbody")).to_contain_text("0 9 29 feb *Europe/Berlin")
        await press(page, "button", "Cancel")
        await expect(page.get_by_role("status")).to_have_text("Cancelled")
    assert await pipeline.store.schedule.count_waiting(None) == 0


async def test_a_waiting_turn_says_why_and_follows_it_to_the_ack(browser, fleet, pipeline):
    pipeline.model.script(Say("At last.", gate=(gate := Gate())))
    first, second = await pipeline.ask(), await pipeline.ask()
    async with watched_page(browser) as page:
        await sign_in(page, fleet)
        await press(page, "link", second)
        await expect(page.locator("main")).to_contain_text(f"waits behind turn {first}")
        await page.route("**/v1/**", lambda route: route.abort(), times=1)
        await expect(page.get_by_role("alert")).to_contain_text("may be out of date")
        gate.open()
        await expect(page.locator(".badge")).to_have_text("delivered")
        await expect(page.get_by_role("alert")).to_be_hidden()


@pytest.mark.parametrize("scheme", ["light", "dark"])
async def test_every_view_fits_a_phone_and_shows_markup_as_text(browser, fleet, scheme):
    await offer(fleet)
    await schedule(fleet)
    async with watched_page(browser, color_scheme=scheme, **PHONE) as page:
        await sign_in(page, fleet)
        for view, words in [
            ("overview", "1dead letters"),
            ("chats", "<img"),
            ("turns?sender=ada", "Delivered at"),
            (f"turn?id={fleet.failed}", "Ask again"),
            ("failures", "blocked by the user"),
            ("prompts", "Cancel the prompt"),
            ("scheduled", "Asks: "),
            ("usage?by=person", "of them estimated"),
        ]:
            await page.goto(f"{fleet.url}/console/#/{view}")
            await expect(page.locator("main")).to_contain_text(words)
            assert not await scrolls_sideways(page), view
            assert await page.locator("main img").count() == 0
        await expect(page.locator("td").first).to_contain_text("Ada <img")
        paper = await page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (int(paper[4:].split(",")[0]) < 128) == (scheme == "dark")

"""What a person does in the console, and what happens in the fleet meanwhile."""

import pytest
from playwright.async_api import expect

from tests.support.console import TOKEN
from tests.support.pipeline import CHAT
from tests.support.telegram import USER


async def sign_in(page, fleet, token=TOKEN, view=""):
    await page.goto(f"{fleet.url}/console#/{view}")
    await expect(page.get_by_label("The API's token")).to_be_focused()
    await page.keyboard.type(f"{token}\n")


async def visit(page, view):
    async with page.expect_response("**/v1/**"):
        await page.goto(f"{page.url.partition('#')[0]}#/{view}")


async def tab_to(page, target):
    await expect(target).to_be_visible()
    for _ in range(60):
        if await target.evaluate("target => target === document.activeElement"):
            return
        await page.keyboard.press("Tab")
    pytest.fail("the keyboard does not reach it")


async def press(within, role, name):
    page = getattr(within, "page", within)
    await tab_to(page, within.get_by_role(role, name=name, exact=True).first)
    await page.keyboard.press("Enter")


def row(page, text):
    return page.locator("[data-row]", has_text=text)


async def lose_a_response(page, pattern):
    """The next such request takes effect, and the page hears nothing."""

    async def lose(route):
        await route.fetch()
        await route.abort()

    await page.route(pattern, lose, times=1)


async def call(fleet, method, path, body=None):
    async with fleet.http.request(method, f"/v1/{path}", json=body) as response:
        assert response.ok, await response.text()
        return await response.json()


async def offer(fleet, chat=CHAT, **prompt):
    return (await call(fleet, "POST", f"chats/{chat}/prompts", prompt))["id"]


async def token_for(fleet, *scopes, accounts=None):
    wanted = {"name": "desk", "scopes": scopes, "accounts": accounts}
    return (await call(fleet, "POST", "tokens", wanted))["token"]


def writes(telegram, text, chat=USER, name="Ada"):
    update = telegram.update(text, chat)
    update["message"]["from"]["first_name"] = name
    telegram.push(update)

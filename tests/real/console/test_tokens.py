"""The console with a narrow token."""

import pytest
from playwright.async_api import expect

from tests.real.console.steps import call, offer, sign_in, token_for, visit
from tests.support.pipeline import CHAT

VIEWS = {
    "overview": "0dead letters",
    "chats": "Nobody has asked",
    "chats?sender=ada": "Nobody with this id",
    "waiting": "No chat waits",
    "prompts": "Theirs?",
    "refused": "Nobody has been refused",
    "failures": "Dead letters (0)",
    "scheduled": "Nothing is scheduled",
    "usage?by=person": "Nothing was used",
    "audit": "Latest first",
    "search?words=asked": "No archived turn",
}


async def test_a_token_for_one_account_sees_no_other_and_is_refused_nothing(page, archiving):
    fleet, refused = archiving, []
    await offer(fleet, text="Ours?", choices=["Yes"])
    await offer(fleet, "api:acme", text="Theirs?", choices=["Yes"])
    await call(fleet, "POST", f"chats/{CHAT}/pause")
    page.on("response", lambda response: response.status >= 400 and refused.append(response.url))
    await sign_in(page, fleet, await token_for(fleet, "read", accounts=["api"]), "turns?sender=x")
    await expect(page.locator("header")).to_contain_text("desk · api")
    for view, words in VIEWS.items():
        await visit(page, view)
        await expect(page.locator("main")).to_contain_text(words)
        await expect(page.locator("body")).not_to_contain_text("telegram")
    assert refused == []


async def test_only_what_the_scopes_allow_is_offered(page, fleet):
    await offer(fleet, text="Shall we?", choices=["Yes"])
    await call(fleet, "POST", f"chats/{CHAT}/messages", {"text": "Later", "cron": "0 9 29 feb *"})
    await sign_in(page, fleet, await token_for(fleet, "read", "decide"), "prompts")
    await expect(page.locator("#content button")).to_have_text(["Yes", "Cancel the prompt"])
    for view, words in {
        "failures": "blocked by the user",
        f"turn?id={fleet.dead}": "Dead since",
        "scheduled": "Later",
        f"chat?chat={CHAT}": "The agent answers here.",
    }.items():
        await visit(page, view)
        await expect(page.locator("main")).to_contain_text(words)
        await expect(page.locator("#content button")).to_have_count(0)


@pytest.mark.parametrize(("scope", "buttons"), [("send", []), ("manage", ["Cancel"])])
async def test_to_cancel_what_is_scheduled_takes_manage(page, fleet, scope, buttons):
    await call(fleet, "POST", f"chats/{CHAT}/messages", {"text": "Later", "cron": "0 9 29 feb *"})
    await sign_in(page, fleet, await token_for(fleet, "read", scope), "scheduled")
    await expect(page.locator("main")).to_contain_text("Later")
    await expect(page.locator("#content button")).to_have_text(buttons)


async def test_a_token_that_cannot_read_is_told_so(page, fleet):
    await sign_in(page, fleet, await token_for(fleet, "send"))
    await expect(page.locator("main")).to_contain_text("needs the scope read")
    await expect(page.get_by_role("navigation")).to_be_hidden()


async def test_a_revoked_token_is_signed_out_even_of_a_paused_view(page, fleet):
    await call(fleet, "POST", f"chats/{CHAT}/pause")
    await sign_in(page, fleet, await token_for(fleet, "read", "send"), f"chat?chat={CHAT}")
    await page.get_by_label("Your reply").fill("A draft")
    await page.get_by_role("button", name="Pause").click()
    await call(fleet, "DELETE", "tokens/desk")
    await expect(page.get_by_role("alert")).to_have_text("This token has been revoked.")
    await expect(page.get_by_label("The API's token")).to_be_visible()
    await expect(page.get_by_role("log")).to_have_count(0)
    assert await page.evaluate("sessionStorage.length") == 0

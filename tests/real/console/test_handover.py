"""A person takes a chat over in the console, writes, and hands it back."""

from playwright.async_api import expect

from tests.real.console.steps import call, lose_a_response, press, row, sign_in, token_for, writes
from tests.support.console import MARKUP
from tests.support.pipeline import CHAT

TRANSCRIPT = f"chat?chat={CHAT}"


async def test_a_chat_is_taken_over_and_handed_back_by_keyboard(page, fleet, pipeline):
    telegram, asked_before = pipeline.telegram, len(pipeline.model.requests)
    await sign_in(
        page, fleet, await token_for(fleet, "read", "send", accounts=["telegram"]), "chats"
    )
    await press(page, "link", str(CHAT))
    await expect(page.get_by_role("log")).to_contain_text("not delivered")
    await press(page, "button", "Take over")
    await expect(page.get_by_label("Your name")).to_be_focused()
    await page.keyboard.type("Zoë & Co")

    writes(telegram, "Is anyone there?")
    await expect(page.locator(".message").last).to_contain_text("Is anyone there?")
    await page.get_by_label("Your reply").fill(f"I am here. {MARKUP}")
    await page.keyboard.press("Control+Enter")
    await expect(page.locator(".message.staff")).to_contain_text("Zoë & Co, staff")
    await expect(page.locator(".message.staff")).to_contain_text("I am here. <img")
    await expect(page.get_by_label("Your reply")).to_be_empty()
    await expect(page.get_by_label("Your reply")).to_be_focused()
    await pipeline.shows("Zoë & Co")

    await page.reload()
    await expect(page.get_by_label("Your name")).to_have_value("Zoë & Co")
    await press(page, "button", "Hand back")
    await expect(page.locator("main")).to_contain_text("The agent answers here.")
    await expect(page.get_by_label("Your reply")).to_be_hidden()
    assert len(pipeline.model.requests) == asked_before
    writes(telegram, "Thanks!")
    await expect(page.locator(".message").last).to_contain_text("It is on its way.")


async def test_a_reply_arrives_once_whatever_is_pressed_or_lost(page, fleet, pipeline):
    await sign_in(page, fleet, view=TRANSCRIPT)
    await page.get_by_role("button", name="Take over").dblclick()
    await page.get_by_label("Your name").fill("Sam")
    reply, send = page.get_by_label("Your reply"), page.get_by_role("button", name="Send")
    await reply.fill("One moment.")
    await send.dblclick()
    await expect(reply).to_be_empty()

    await lose_a_response(page, "**/turns?author=*")
    await reply.fill("One moment.")  # The same words once more are a reply of their own.
    await send.click()
    await expect(page.locator(".failure:visible")).to_contain_text("may not have been sent")
    await page.reload()
    await expect(reply).to_have_value("One moment.")
    await send.click()
    await expect(reply).to_be_empty()

    await reply.fill("Found it.")
    await send.click()
    await pipeline.shows("Found it.")
    assert sum("One moment." in text for text in pipeline.telegram.shown()) == 2


async def test_a_draft_outlasts_the_pause(page, fleet):
    await call(fleet, "POST", f"chats/{CHAT}/pause")
    await sign_in(page, fleet, view=TRANSCRIPT)
    await page.get_by_label("Your reply").fill("Half a")
    await call(fleet, "POST", f"chats/{CHAT}/resume")
    await expect(page.locator("main")).to_contain_text("The agent answers here.")
    await page.keyboard.type(" reply")
    await expect(page.get_by_label("Your reply")).to_have_value("Half a reply")


async def test_the_transcript_follows_its_end_unless_it_is_scrolled_back(page, fleet, pipeline):
    await call(fleet, "POST", f"chats/{CHAT}/pause")
    await sign_in(page, fleet, view=TRANSCRIPT)
    for number in range(12):
        writes(pipeline.telegram, f"Message {number}.")
    await expect(page.get_by_text("Message 11.")).to_be_in_viewport()

    earlier = page.get_by_text("Message 2.")
    await earlier.scroll_into_view_if_needed()
    place = await earlier.bounding_box()
    writes(pipeline.telegram, "One more.")
    await expect(page.get_by_text("One more.")).to_be_attached()
    assert abs((await earlier.bounding_box())["y"] - place["y"]) <= 1


async def test_the_chats_that_wait_are_listed(page, fleet, pipeline):
    await sign_in(page, fleet, view="waiting")
    await expect(page.locator("main")).to_contain_text("No chat waits for a person.")
    await call(fleet, "POST", f"chats/{CHAT}/pause", {"reason": "A refund of 900 euros"})
    writes(pipeline.telegram, "I want a human")
    waiting = row(page, "A refund of 900 euros")
    await expect(waiting.locator("td")).to_contain_text(["I want a humanAda", "waits for a person"])

    await fleet.http.post(f"/v1/chats/{CHAT}/turns?author=Sam", data="Hello, Ada.")
    await expect(waiting).to_contain_text("with staffSam wrote at")
    await call(fleet, "POST", f"chats/{CHAT}/resume")
    await expect(waiting).to_be_hidden()

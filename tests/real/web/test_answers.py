"""How answers look in Chromium, and what the buttons below them do."""

import json
import re

from playwright.async_api import expect

from lastword_platforms.web.entries import answer_entry
from lastword_shared.model.address import Address
from lastword_shared.model.offers import Link, Rated
from lastword_shared.text.body import Body, Button
from tests.real.browser import PHONE, scrolls_sideways
from tests.support.models import Gate, Say
from tests.support.web import API_TOKEN, call
from .steps import STORY, TOOLS, button, say, texts

STRUCTURED = """# Plan

It is **bold**, *slanted* and `code`, by [the guide](https://example.com/guide).

| Queue | Ordering | Messages a second | Replay | Notes |
| --- | :-: | --: | --- | --- |
| **Redis** | per stream | 120,000 | yes | a \\| b |

3. First
    - inner
        - innermost
4. Second

    ```python
    print("hi")  # it greets
    ```

> Quoted
>
> - listed

- [x] Done
- [ ] Open

---

The end."""
CLIPBOARD = {"permissions": ["clipboard-read", "clipboard-write"]}
SELECT = """(node, length) => {
  const text = document.createTreeWalker(node, NodeFilter.SHOW_TEXT).nextNode();
  getSelection().setBaseAndExtent(text, 0, text, length);
}"""


async def copied(page, name):
    await button(page, name).click()
    await expect(page.get_by_role("log")).to_contain_text("Copied")
    return await page.evaluate("navigator.clipboard.readText()")


async def overflows(locator):
    return await locator.evaluate("node => node.scrollWidth > node.clientWidth")


async def test_an_answer_has_its_structure_on_a_phone_and_is_copied_as_markdown(chat, model):
    model.script(STRUCTURED)
    async with chat(PHONE | CLIPBOARD) as page:
        await say(page, "Plan it")
        assert await copied(page, "Copy the answer") == STRUCTURED
        answer = page.locator(".answer")
        await expect(answer.get_by_role("heading", level=2)).to_have_text("Plan")
        await expect(answer.get_by_role("columnheader")).to_have_count(5)
        await expect(answer.get_by_role("cell").last).to_have_text("a | b")
        await expect(answer.get_by_role("cell", name="120,000")).to_have_css("text-align", "right")
        await expect(answer.locator("ol > li[value='3'] > ul ul li")).to_have_text("innermost")
        await expect(answer.locator("ol > li[value='4'] pre .string")).to_have_text('"hi"')
        await expect(answer.locator("blockquote li")).to_have_text("listed")
        await expect(answer.get_by_role("checkbox", name="Done")).to_be_checked()
        assert await overflows(answer.get_by_role("group", name="Table"))
        assert not await overflows(page.locator("main"))
        assert not await scrolls_sideways(page)


async def test_a_copy_reads_the_same_in_any_other_markdown(chat, model):
    rest = "\n\n| A |\n| --- |\n| one<br>two |\n\n- \n    ```sh\n    ls\n    ```"
    model.script("**Run `make` first**" + rest)
    async with chat(CLIPBOARD) as page:
        await say(page, "How?")
        assert await copied(page, "Copy the answer") == "**Run** `make` **first**" + rest


async def test_long_code_is_one_block_that_keeps_a_selection_while_it_grows(chat, model):
    lines = [f"    total += price({number})  # line {number}\n\n" for number in range(600)]
    model.script(
        Say(["```python\n", *lines, "```\n\nDone."], gate=(gate := Gate(after=100))), "Later."
    )
    async with chat(CLIPBOARD) as page:
        await say(page, "Write it")
        await expect(page.locator(".live pre")).to_contain_text("line 90")
        await say(page, "And then?")
        await expect(page.get_by_text("Sending…")).to_be_hidden()
        await page.locator("pre").evaluate(SELECT, 9)
        gate.open()
        await expect(texts(page)).to_have_text(
            ["Write it", re.compile(r"line 599Done\.$"), "And then?", "Later."]
        )
        assert await page.evaluate("String(getSelection())") == "    total"
        await expect(page.locator("pre")).to_have_count(1)
        await expect(page.locator("pre .comment")).to_have_count(600)
        code = "".join(lines).rstrip()
        assert await copied(page, "Copy") == code
        await page.locator("pre").select_text()
        assert await page.evaluate("String(getSelection())") == code


async def test_a_paragraph_and_a_table_that_span_pages_are_whole(chat, model):
    words = " ".join(f"word{number}" for number in range(2000))
    rows = "".join(f"| row {number} | {number} |\n" for number in range(400))
    model.script(
        Say(
            [*re.findall(r"\S+ ?", words), f"\n\n| A | B |\n|---|---|\n{rows}"],
            gate=(gate := Gate(after=50)),
        )
    )
    async with chat() as page:
        await say(page, "Go on")
        await expect(page.locator(".live p")).to_contain_text("word40")
        await page.locator(".live p").evaluate(SELECT, 11)
        gate.open()
        await expect(page.locator("tbody tr")).to_have_count(400)
        await expect(page.locator("table")).to_have_count(1)
        assert await page.locator(".answer p").all_text_contents() == [words]
        assert await page.evaluate("String(getSelection())") == "word0 word1"


async def test_marks_brackets_and_pictures_stay_as_they_were_written(chat, model):
    wiki = "https://example.com/wiki/Stream_(computing)"
    model.script(
        f"✓ See {wiki} (or https://example.com/a). ![chart](https://example.com/chart.png)"
    )
    async with chat() as page:
        hosts = set()
        page.on("request", lambda request: hosts.add(request.url.split("/")[2]))
        await say(page, "Where?")
        await expect(button(page, "Copy the answer")).to_be_visible()
        found = [await a.get_attribute("href") for a in await page.get_by_role("link").all()]
        assert found[:2] == [wiki, "https://example.com/a"]
        await expect(page.locator(".status")).to_have_count(0)
        assert hosts == {page.url.split("/")[2]}


async def test_colouring_drops_no_text_and_copes_with_what_never_closes(chat):
    check = """async () => {
      const { highlighted } = await import("./highlight.js");
      const languages = "js py java c go rust php rb sh sql json yaml toml css html diff valueOf";
      const units = ['"', "'", "`", "/* ", "<!-- ", '"\\\\', "a", "a-", "1.", "<", "$", "😀 #"];
      const text = (parts) => parts.map((part) => part.tag ? text(part.children) : part).join("");
      return languages.split(" ").flatMap((language) => units.filter((unit) => {
        const code = unit.repeat(120_000 / unit.length);
        return text(highlighted(code, language)) !== code;
      }).map((unit) => [language, unit]));
    }"""
    async with chat() as page:
        assert await page.evaluate(check) == []


async def test_a_long_argument_of_an_approval_wraps_on_a_phone(chat, model):
    model.script(Say(calls=[("write_note", {"title": "plan", "text": "x" * 300})]))
    async with chat(PHONE, agent=TOOLS | {"approve": "write_note"}) as page:
        await say(page, "Note this")
        await expect(button(page, "Approve")).to_be_visible()
        await expect(page.locator("pre")).to_contain_text("x" * 300)
        assert not await overflows(page.locator("pre"))
        assert not await overflows(page.locator("main"))


async def test_reasoning_is_folded_and_is_not_copied(chat, model):
    model.script(Say("Four.", reasoning="Two and two."))
    async with chat(CLIPBOARD, display={"show_reasoning": True}) as page:
        await say(page, "Sum?")
        assert await copied(page, "Copy the answer") == "Four."
        await expect(page.get_by_text("Two and two.")).to_be_hidden()
        await page.get_by_text("Reasoning").press("Enter")
        await expect(page.get_by_text("Two and two.")).to_be_visible()


async def test_retry_answers_again_and_a_new_chat_folds_the_old_one_away(chat, model):
    model.script("First.", "Second.", "Third.")
    async with chat() as page:
        await say(page, "Hello")
        await button(page, "Answer again").dblclick()
        await expect(texts(page)).to_have_text(["Hello", "First.", "Second."])
        await button(page, "New chat").dblclick()
        await expect(button(page, "Show earlier messages")).to_be_visible()
        await expect(texts(page)).to_have_count(1)
        await say(page, "Again")
        await expect(texts(page).last).to_have_text("Third.")
        await button(page, "Show earlier messages").click()
        await expect(texts(page).first).to_have_text("Hello")
        await expect(page.locator(".divider")).to_have_text(["Answer again", "New chat"])
    assert len(model.requests) == 3
    assert "Hello" not in str(model.requests[2].messages)


async def test_an_account_without_those_commands_has_no_such_buttons(chat, model):
    model.script(Say(STORY, gate=(gate := Gate(after=20))))
    async with chat(web={"commands": "help"}) as page:
        await say(page, "Hello")
        await expect(page.locator(".live")).to_be_visible()
        await expect(button(page, "Stop")).to_be_hidden()
        gate.open()
        await expect(button(page, "Copy the answer")).to_be_visible()
        await expect(button(page, "Answer again")).to_be_hidden()
        await expect(button(page, "New chat")).to_be_hidden()


async def test_a_link_button_names_its_host(chat, store):
    links = Link("<b>Track</b>", "https://example.com/7"), Link("Run", "javascript:alert(1)")
    await store.hosted.add(Address("web", "ann"), "a", answer_entry(Body("Sent.", links=links)))
    async with chat() as page:
        await expect(page.get_by_role("link")).to_have_text(["<b>Track</b> example.com"])
        await expect(page.get_by_role("link")).to_have_attribute("href", links[0].url)


async def test_a_thumb_stays_pressed_until_the_other_is(chat):
    async with chat(web={"feedback": True}) as page:
        await say(page, "Hello")
        await button(page, "Good answer").click()
        await expect(page.get_by_role("button", pressed=True)).to_have_accessible_name(
            "Good answer"
        )
        await button(page, "Bad answer").press("Enter")
        await expect(page.get_by_role("button", pressed=True)).to_have_accessible_name("Bad answer")
        await page.reload()
        await expect(page.get_by_role("button", pressed=True)).to_have_accessible_name("Bad answer")


async def test_a_thumb_that_is_refused_is_not_shown_as_pressed(chat, store):
    expired = Button("👍", Rated("expired", "up").value, "feedback")
    entry = answer_entry(Body("Long ago.", buttons=(expired,)))
    await store.hosted.add(Address("web", "ann"), "a", entry)
    async with chat(web={"feedback": True}) as page:
        await button(page, "Good answer").click()
        await expect(page.get_by_role("alert")).not_to_be_empty()
        await expect(button(page, "Good answer")).to_be_enabled()
        assert await button(page, "Good answer").get_attribute("aria-pressed") == "false"


async def test_a_suggested_reply_is_asked_as_a_question_and_never_as_a_command(chat, model):
    model.script(lambda request: f"You said {request.question}")
    async with chat() as page:
        await say(page, "Hello")
        await expect(texts(page)).to_have_count(2)
        route = page.url.replace("/chat/web/", "/v1/chats/web:ann/turns")
        offers = {"suggestions": json.dumps(["/new", "Later"])}
        assert (await call("POST", route, API_TOKEN, params=offers, data="More?")).ok
        await button(page, "/new").dblclick()
        await expect(texts(page)).to_have_text(
            ["Hello", "You said Hello", "More?", "/new", "You said /new"]
        )
        await expect(button(page, "Later")).to_be_hidden()
    assert "Hello" in str(model.requests[1].messages)

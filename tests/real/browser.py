"""The Chromium on PATH, driven by Playwright, and kept off the network."""

import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}
_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]

expect.set_options(timeout=30_000)


@asynccontextmanager
async def chromium(back_forward_cache=False):
    """Playwright turns that cache off, since it cannot drive a page that comes out of it."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "no chromium is on PATH; on Debian, run: apt install chromium"
    left_out = ["--disable-back-forward-cache"] if back_forward_cache else []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=program,
            args=_FLAGS,
            ignore_default_args=left_out,
        )
        try:
            yield browser
        finally:
            await browser.close()


@asynccontextmanager
async def watched_page(browser, **options):
    """A page in a profile of its own. An uncaught error, a dialog or a breach of the content
    security policy fails the test. The options are those of Playwright's `new_context`."""
    faults = []

    def logged(message):
        if any(words in message.text for words in ("Content Security Policy", "Trusted")):
            faults.append(message.text)

    async def opened(dialog):
        faults.append(f"a dialog said {dialog.message}")
        await dialog.dismiss()

    async with await browser.new_context(**options) as context:
        page = await context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", logged)
        page.on("dialog", opened)
        yield page
    assert faults == []


async def scrolls_sideways(page):
    width = await page.locator("html").evaluate("root => root.scrollWidth")
    return width > page.viewport_size["width"]

"""What a person does on the web chat's page, or in a frame with it."""

from contextlib import asynccontextmanager
from pathlib import Path

from tests.real.browser import chromium, watched_page

STORY = " ".join(f"word{number}" for number in range(40))
TOOLS = {"tools": "examples/tools.py"}
PICTURE = Path("docs/terminal.png")


@asynccontextmanager
async def opened(url, **options):
    async with chromium() as browser, watched_page(browser, **options) as page:
        await page.goto(url)
        yield page


def box(page):
    return page.locator("textarea")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def say(page, text):
    await box(page).fill(text)
    await box(page).press("Enter")


def texts(page):
    return page.locator("#entries .text")

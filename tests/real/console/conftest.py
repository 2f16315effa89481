import pytest

from tests.real.browser import chromium, watched_page
from tests.support.console import MARKUP, operated

_HOSTILE = {"name": f"Ada {MARKUP}", "text": MARKUP + "x" * 300}


@pytest.fixture
async def browser():
    async with chromium() as browser:
        yield browser


@pytest.fixture
async def page(browser):
    async with watched_page(browser) as page:
        yield page


@pytest.fixture
async def fleet(pipeline):
    async with operated(pipeline, **_HOSTILE) as fleet:
        yield fleet


@pytest.fixture
def tools(tmp_path):
    """The agent's settings, with a tool that needs approval."""
    (file := tmp_path / "shop.py").write_text("def refund(order: str) -> str:\n    return 'Done'\n")
    return {"tools": [str(file)], "approve": ["refund"]}


@pytest.fixture
async def archiving(pipeline, tools, tmp_path):
    archive = {"url": f"sqlite:///{tmp_path}/archive.db"}
    async with operated(pipeline, **_HOSTILE, agent=tools, archive=archive) as fleet:
        yield fleet

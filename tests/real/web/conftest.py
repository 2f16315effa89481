from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from tests.support.web import ask_for_pass
from tests.web.conftest import model, serving  # noqa: F401
from .shop import Shop
from .steps import opened


@pytest.fixture
def chat(serving):  # noqa: F811
    """Gives a context with the page, in a browser and for an account with these options."""

    @asynccontextmanager
    async def chat(browser=None, web=None, **sections):
        async with (
            serving(web={"enabled": True, **(web or {})}, **sections) as port,
            opened((await ask_for_pass(port))["url"], **(browser or {})) as page,
        ):
            yield page

    return chat


@pytest.fixture
def account():
    """The further settings of the account that the shop shows."""
    return {}


@pytest.fixture
async def shop(serving, account, monkeypatch):  # noqa: F811
    monkeypatch.setattr("lastword_platforms.web.feed.IDLE_SECONDS", 0.3)
    monkeypatch.setattr("lastword_platforms.web.feed.PASS_SECONDS", 0.1)
    shop, app = Shop(), web.Application()
    app.router.add_route("*", "/{path:.*}", shop.serve)
    async with Server(app) as server:
        shop.origin = f"http://localhost:{server.port}"
        origins = [shop.origin, f"http://127.0.0.1:{server.port}"]
        async with serving(web={"enabled": True, "origins": origins, **account}) as shop.port:
            yield shop

from contextlib import AsyncExitStack

import aiohttp
import pytest

from lastword_client import agent_app
from tests.support.served import served


@pytest.fixture
async def serve():
    """Serves a function as an agent, and returns a session that calls it."""

    async def serve(answer, **options):
        server = await stack.enter_async_context(served(agent_app(answer, **options)))
        return await stack.enter_async_context(aiohttp.ClientSession(server.url))

    async with AsyncExitStack() as stack:
        yield serve

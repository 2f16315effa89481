from contextlib import asynccontextmanager

import pytest

from lastword.local.stack import running
from tests.support.models import ModelServer
from tests.support.web import OPEN, site_is_up


@pytest.fixture
async def model():
    async with ModelServer() as model:
        yield model


@pytest.fixture
def serving(make_settings, model):
    """Gives a context in which these roles run, and which has the port of ingress."""

    @asynccontextmanager
    async def serving(*roles, **sections):
        usual = OPEN | {"providers": [model.provider()], "streaming": {"edit_interval": 0.01}}
        roles = roles or ("ingress", "agent", "delivery")
        async with running(make_settings(**usual | sections), roles) as service:
            if "ingress" in roles:
                await site_is_up(service.port)
            yield service.port

    return serving

import pytest

from lastword_producer.backends.builtin.providers.chain import Chain
from tests.support.models import APIS, ModelServer


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture
async def model():
    async with ModelServer() as server:
        yield server


@pytest.fixture
async def backup():
    async with ModelServer("From the backup.") as server:
        yield server


@pytest.fixture
async def chain_of():
    chains = []

    def build(*providers, stall_seconds=30):
        chains.append(Chain(providers, stall_seconds))
        return chains[-1]

    yield build
    for chain in chains:
        await chain.close()

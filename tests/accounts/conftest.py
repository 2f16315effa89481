import aiohttp
import pytest

from tests.api.conftest import TOKEN, start  # noqa: F401
from tests.operate.conftest import cli  # noqa: F401
from tests.support.pipeline import make_telegram_brisk
from tests.support.telegram import Telegram

KEY = "a key for the tests"


@pytest.fixture
def sections():
    """Settings that a test overrides by parametrizing this."""
    return {}


@pytest.fixture
def settings(make_settings, sections, monkeypatch):
    make_telegram_brisk(monkeypatch)
    usual = {"secret_key": KEY, "http": {"port": 0, "api_token": TOKEN}}
    return make_settings(**usual | sections)


@pytest.fixture
async def telegram():
    async with Telegram() as telegram:
        yield telegram


@pytest.fixture
async def call(start):  # noqa: F811
    """Calls the API of an ingress, and returns the status and the JSON."""
    ingress = await start("ingress")
    headers = {"Authorization": f"Bearer {TOKEN}"}
    async with aiohttp.ClientSession(ingress.url, headers=headers) as http:

        async def call(method, path, json=None, **more):
            async with http.request(method, f"/v1{path}", json=json, **more) as response:
                return response.status, await response.json()

        call.ingress = ingress
        yield call

import asyncio
import os
import signal
from contextlib import suppress
from subprocess import PIPE

import aiohttp
import pytest

import lastword
from lastword.local.stack import running
from tests.support.sharding import on_key
from tests.support.telegram import Telegram

TOKEN = "api-token"


@pytest.fixture
def sections():
    """Settings that a test overrides by parametrizing this."""
    return {}


@pytest.fixture
async def telegram():
    async with Telegram() as telegram:
        yield telegram


@pytest.fixture
def settings(make_settings, telegram, sections):
    http = {"port": 0, "api_token": TOKEN}
    return make_settings(**{"telegram": telegram.account(), "http": http} | sections)


@pytest.fixture
async def start(settings):
    """Starts roles, each lot in a task of its own, until the test ends or calls `stop()`."""
    stops = []

    async def start(*roles, settings=settings):
        ready, done = asyncio.Future(), asyncio.Event()

        async def run():
            async with running(settings, roles) as service:
                ready.set_result(service)
                await done.wait()

        async def stop():
            done.set()
            await task

        task = asyncio.create_task(run())
        stops.append(stop)
        await asyncio.wait([task, ready], return_when=asyncio.FIRST_COMPLETED)
        service = ready.result() if ready.done() else task.result()
        service.stop, service.url = stop, f"http://127.0.0.1:{service.port}"
        return service

    yield start
    await asyncio.gather(*(stop() for stop in stops))


@pytest.fixture
async def delivery(start):
    return await start("delivery")


@pytest.fixture
async def ingress(start):
    return await start("ingress")


@pytest.fixture
async def client(settings):
    url, limits = settings.redis_url.get_secret_value(), settings.limits.model_dump()
    async with lastword.connect(
        url, prefix=settings.prefix, limits=limits, shards=settings.shards
    ) as client:
        yield client


@pytest.fixture
async def http(ingress):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    async with aiohttp.ClientSession(ingress.url, headers=headers) as session:
        yield session


@pytest.fixture
def final_of(store):
    """The final of the one turn in a chat, or None."""

    async def final_of(chat):
        turns = await on_key(store, "ZRANGE", "turns", chat, 0, -1)
        assert len(turns) <= 1
        return (await store.turns.get(turns[0])).final if turns else None

    return final_of


@pytest.fixture
async def spawn(settings, tmp_path):
    """Starts a program that has this test's Redis in its environment."""
    processes = []
    environment = os.environ | {
        "LASTWORD_REDIS_URL": settings.redis_url.get_secret_value(),
        "LASTWORD_PREFIX": settings.prefix,
        "LASTWORD_HTTP__API_TOKEN": TOKEN,
        "no_proxy": "127.0.0.1",
    }
    if settings.shards:
        environment["LASTWORD_SHARDS"] = str(settings.shards)

    async def spawn(*command):
        process = await asyncio.create_subprocess_exec(
            *command, env=environment, cwd=tmp_path, stdin=PIPE, stdout=PIPE, stderr=PIPE
        )
        processes.append(process)
        return process

    yield spawn
    for process in processes:
        with suppress(ProcessLookupError):
            process.send_signal(signal.SIGKILL)
        await process.communicate()

"""Redis and the roles as real processes, between the tests' stand-ins for Telegram and a model."""

import asyncio
import os
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from lastword.platform.testing.waiting import until
from lastword_shared import codec
from lastword_shared.model.address import Address
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.intake.questions import PlainQuestion
from tests.support.models import ModelServer, Say
from tests.support.redis import RedisServer
from tests.support.telegram import Telegram

DELTAS_PER_SECOND = 50
SECRET_KEY = "a key for the benchmarks"
_PARAGRAPH = (
    "The **quick** brown fox jumps over the lazy dog, and then it runs `home` to its den. " * 3
    + "\n\n- It rests a while.\n- It looks around.\n\n"
)


def answer(characters, delta=4):
    """Markdown, as a model would stream it."""
    text = (_PARAGRAPH * (characters // len(_PARAGRAPH) + 1))[:characters]
    return Say(
        [text[n : n + delta] for n in range(0, characters, delta)], pace=1 / DELTAS_PER_SECOND
    )


def megabytes(pid, measure="VmRSS"):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{measure}:")[2].split()[0]) / 1024


class Fleet:
    def __init__(self, folder, redis, telegram, model, calls_per_second):
        self.telegram, self.model = telegram, model
        self.store = Store(Settings(redis_url=redis.url))
        self.processes = [("redis", redis.process)]
        self._folder, self._chats = folder, 0
        self._env = {
            "LASTWORD_REDIS_URL": redis.url,
            "LASTWORD_SECRET_KEY": SECRET_KEY,
            "LASTWORD_HTTP__PORT": "0",
            "LASTWORD_LOG__LEVEL": "error",
            "LASTWORD_PROVIDERS": codec.dump([model.entry()]),
            "LASTWORD_TELEGRAM": codec.dump(telegram.account(calls_per_second=calls_per_second)),
        }

    async def start(self, *roles, **settings):
        self._env |= {f"LASTWORD_{name}": value for name, value in settings.items()}
        plain = {name: value for name, value in os.environ.items() if "LASTWORD_" not in name}
        for role in roles:
            command = [sys.executable, "-m", "lastword", role]
            process = subprocess.Popen(command, env=plain | self._env, cwd=self._folder)  # noqa: ASYNC220
            self.processes.append((role, process))

        async def all_are_live():
            names = await self.redis("ZRANGE", "lastword:workers", 0, -1)
            return len({name.split()[1] for name in names}) == len(self.processes) - 1

        await until(all_are_live, within=60)

    def redis(self, *words):
        return self.store.link.command(*words)

    def new_chat(self):
        self._chats += 1
        return Address("telegram", str(self._chats))

    async def ask(self, chats, over=0.0):
        """Asks in new chats, evenly over so many seconds, and returns the turns."""
        turns = []
        for _ in range(chats):
            turns.append(await self.store.intake.accept(self.new_chat(), PlainQuestion("Hello?")))
            await asyncio.sleep(over / chats)
        return turns

    async def settle(self):
        async with asyncio.timeout(300):
            while await self.redis("ZCARD", "lastword:unacked"):  # noqa: ASYNC110
                await asyncio.sleep(0.1)
        assert not await self.redis("ZCARD", "lastword:dead"), "a turn was not delivered"
        self.telegram.calls.clear()
        self.model.requests.clear()

    def cpu(self, role=None):
        """Seconds so far."""
        pids = (process.pid for name, process in self.processes if role in (None, name))
        threads = (path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
        return sum(int(path.read_text().split()[0]) for path in threads) / 1e9

    def megabytes(self, role, measure="VmRSS"):
        """The resident memory now, or with `VmHWM` at its peak."""
        (process,) = (process for name, process in self.processes if name == role)
        return megabytes(process.pid, measure)

    async def redis_bytes(self):
        return int((await self.redis("INFO", "memory")).partition("used_memory:")[2].split()[0])


@asynccontextmanager
async def fleet(
    *roles, appendfsync="always", telegram=Telegram, calls_per_second=1000
) -> AsyncIterator[Fleet]:
    options = "--appendonly", "yes", "--appendfsync", appendfsync
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder, *options) as redis:
        async with telegram() as platform, ModelServer() as model:
            running = Fleet(folder, redis, platform, model, calls_per_second)
            try:
                await running.start(*roles)
                if {"agent", "up"} & set(roles):  # the first turn pays for what is loaded lazily
                    await running.ask(1)
                    await running.settle()
                yield running
            finally:
                for _, process in running.processes[1:]:
                    process.kill()
                    process.wait()
                await running.store.close()

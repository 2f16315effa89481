"""The four real roles on one Redis, with a supervisor that replaces each process that dies."""

import asyncio
import base64
import re
from collections import defaultdict
from contextlib import suppress
from functools import cache

from aiohttp import web
from pydantic import create_model

from lastword_producer.agent.role import Agent
from lastword_producer.ingress.role import Ingress
from lastword_shared.runtime.registry import Registry
from lastword_shared.settings import Settings
from lastword_shared.settings.accounts import account_sections
from lastword_shared.tasks import wait_for
from lastword_workers.delivery.role import Delivery
from lastword_workers.watchdog import Watchdog
from tests.proof.agents import Process, StrainedRedis, now
from tests.proof.clockwork import EPOCH
from tests.proof.product.cast import MARK
from tests.proof.product.platforms import CATALOG
from tests.proof.product.sinks import SINKS
from tests.support.sharding import SHARDS

ROLES = {
    "ingress": lambda store, settings: Ingress(store, settings, CATALOG),
    "agent": Agent,
    "delivery": lambda store, settings: Delivery(store, settings, CATALOG),
    "watchdog": Watchdog,
}
STAFF_CHAT = "hq:staff"
DAILY_TOKENS = 1_000_000
FILE_BYTES = 100_000
MAXMEMORY = 20 * FILE_BYTES
BELL_SECONDS = 0.1

_Settings = create_model("Settings", __base__=(Settings, account_sections(CATALOG.settings)))
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{8,}")
_DUMP = """
local reads = {string = {'GET'}, hash = {'HGETALL'}, list = {'LRANGE', 0, -1}, set = {'SMEMBERS'},
  zset = {'ZRANGE', 0, -1}, stream = {'XRANGE', '-', '+'}}
local function flat(value)
  if type(value) ~= 'table' then return value end
  for place, each in ipairs(value) do value[place] = flat(each) end
  return table.concat(value, ' ')
end
local dump = {}
for _, key in ipairs(redis.call('KEYS', '*')) do
  local read = reads[redis.call('TYPE', key).ok]
  dump[#dump + 1] = {key, flat(redis.call(read[1], key, unpack(read, 2)))}
end
return dump
"""
_BYTES_USED = """
local bytes = 0
for _, key in ipairs(redis.call('KEYS', '*')) do
  bytes = bytes + redis.call('MEMORY', 'USAGE', key, 'SAMPLES', 0)
end
return bytes
"""
_EXPIRE = """
for _, key in ipairs(redis.call('ZRANGEBYSCORE', 'ends', 0, ARGV[1])) do redis.call('DEL', key) end
redis.call('ZREMRANGEBYSCORE', 'ends', 0, ARGV[1])
"""


@cache
def configured(when_busy, group_context, approve_seconds, refunders, has_sinks):
    tools = ["tests.proof.product.tools"]
    return _Settings(
        redis_url="redis://127.0.0.1",
        shards=SHARDS,
        secret_key="the key that seals the accounts of a history",
        group_context=group_context,
        limits={"user_tokens_per_day": DAILY_TOKENS, "file_bytes": FILE_BYTES},
        providers=[{"api": "echo"}],
        agent={
            "system_prompt": "default",
            "when_busy": when_busy,
            "tools": tools,
            "approve": ["send_mail"],
            "approve_seconds": approve_seconds,
            "approvals": [
                {"tools": ["refund"], "approvers": refunders, "accounts": "*"},
                {"tools": ["wire_money"], "approvers": ["max"], "chat": STAFF_CHAT},
            ],
        },
        agents={
            "concierge": {"system_prompt": "concierge", "tools": tools},
            "outside": {"url": "http://127.0.0.1/agent"},
        },
        web={"enabled": True, "feedback": True},
        accounts={
            "hq": {"platform": "messenger", "token": "token-of-hq", "feedback": True},
            "shop": {"platform": "messenger", "token": "token-of-shop", "agent": "outside"},
        },
        **(SINKS if has_sinks else {}),
    )


class SharedRedis(StrainedRedis):
    """It also rings bells, lets keys expire, and says how full it is, all in simulated time."""

    def __init__(self, server, dice):
        super().__init__(server, dice)
        self.is_nearly_full = False
        self._listeners, self._look = {}, None

    async def exchange(self, process, commands):
        if commands[0][0] == "BLPOP":
            return [await self._listen(process, *commands[0][1:])]
        process.count_down()
        replies = await super().exchange(process, commands)
        self._ring_soon()
        process.count_down()
        return replies

    def keys_by_mark(self):
        """Reads the name and the value of every key, also as base64."""
        keys = defaultdict(set)
        for key, value in self.server("EVAL", _DUMP, 0):
            decoded = map(_decoded, _BASE64.findall(value))
            for mark in MARK.findall(" ".join([key, value, *decoded])):
                keys[mark].add(key)
        return keys

    def expire_keys(self):
        self.server("EVAL", _EXPIRE, 0, _milliseconds())

    def _run(self, command):
        match command:
            case "INFO", "memory":
                used = self.server("EVAL", _BYTES_USED, 0)
                used = max(used, int(0.95 * MAXMEMORY) * self.is_nearly_full)
                return f"used_memory:{used}\nmaxmemory:{MAXMEMORY}"
            case "PTTL", key:
                return int(self.server("ZSCORE", "ends", key) or 0) - _milliseconds()
            case "SCAN", _, "MATCH", pattern, *_:  # Each server would have an order of its own.
                return "0", sorted(self.server("KEYS", pattern))
        return super()._run(command)

    def _ring_soon(self):
        """One look at the bells serves many round trips, and costs as much as one of them."""
        self._look = self._look or asyncio.get_running_loop().call_later(BELL_SECONDS, self._ring)

    def _ring(self):
        self._look = None
        for rung, bells in self._listeners.items():
            if self.server("EXISTS", *bells):
                rung.set()

    async def _listen(self, process, *words):
        *bells, seconds = words
        rung = asyncio.Event()
        self._listeners[rung] = bells
        try:
            if not self.server("EXISTS", *bells):
                await wait_for(rung, seconds)
        finally:
            del self._listeners[rung]
        await process.go_on()
        return next(([bell, ring] for bell in bells if (ring := self.server("LPOP", bell))), None)


def _milliseconds():
    return round((EPOCH + now()) * 1000)


def _decoded(text):
    with suppress(ValueError):
        return base64.urlsafe_b64decode(text + "==").decode("latin-1")
    return ""


class MortalProcess(Process):
    dies_in = None
    """It dies just before or after a round trip to Redis, once it has passed so many of those."""

    def count_down(self):
        if self.dies_in == 0:
            self.kill()
        elif self.dies_in:
            self.dies_in -= 1


class Deployment:
    def __init__(self, server, dice, settings):
        self.redis, self.settings = SharedRedis(server, dice), settings
        self.redis.delay = dice.choice([0.001, 0.02])
        self.store = MortalProcess(self.redis, settings).store
        self.registry = Registry(self.store, settings, CATALOG)
        """These two are the operator's."""
        self.processes, self._replaced = {}, []
        self.http = None
        """It is the server of the latest ingress."""
        self.disturbances = []
        """The times at which a process or Redis was in trouble, which may hold up anyone."""

    async def start(self, role):
        process = self.processes[role] = MortalProcess(self.redis, self.settings)
        process.start(ROLES[role](process.store, self.settings))
        if role == "ingress":
            process.role.mount(app := web.Application())
            await (runner := web.AppRunner(app, access_log=None)).setup()
            self.http = runner.server

    async def supervise(self):
        while True:
            await asyncio.sleep(1)
            self.redis.expire_keys()
            if self.redis.is_nearly_full:
                self.disturbances.append(now())
            for role, process in list(self.processes.items()):
                if process.is_dead:
                    self.disturbances.append(now())
                    await self.start(role)
                elif process.task.done():
                    raise AssertionError(f"{role} has ended") from process.task.exception()

    async def freeze(self, role, seconds):
        """Another process takes its place. When it wakes, it goes on for a moment."""
        frozen = self.processes[role]
        self.disturbances += [now(), now() + seconds]
        frozen.frozen_until = now() + seconds
        self._replaced.append(frozen)
        await self.start(role)
        asyncio.get_running_loop().call_later(seconds + 3, frozen.kill)

    def kill_all(self):
        for process in [*self.processes.values(), *self._replaced]:
            process.kill()

    def listed(self, kind):
        """The members of one of the lists that each shard has."""
        keys = (link.key(kind) for link in self.store.shards)
        return [member for key in keys for member in self.redis.server("ZRANGE", key, 0, -1)]

    def has(self, kind, chat):
        key = self.store.shards.of_chat(chat.address).key(kind, str(chat))
        return bool(self.redis.server("EXISTS", key))

"""Processes that run the real agent and watchdog, and the Redis, models and tool that they meet."""

import asyncio
from collections import Counter
from contextvars import ContextVar

import redis

from lastword_producer.agent.role import Agent
from lastword_producer.backends.builtin.loop import ToolLoop
from lastword_producer.backends.builtin.providers.base import Reply
from lastword_producer.backends.builtin.providers.chain import Chain
from lastword_producer.backends.builtin.tools.base import ToolResult
from lastword_producer.backends.failures import Failure, FailureKind
from lastword_shared.errors import Closed
from lastword_shared.model.messages import ModelMessage, ToolCall
from lastword_shared.model.prompts import approval_prompt
from lastword_shared.store import Store

STALL_SECONDS = 20
BLOCK_SECONDS = 20
PROCESS = ContextVar("process")
_SNAPSHOT = (
    "for _, key in ipairs(redis.call('KEYS', '*')) do redis.call('COPY', key, key, 'DB', 1) end"
)


def now():
    return asyncio.get_running_loop().time()


class StrainedRedis:
    """A real server, which can be full, slow, away or flaky, and can lose its last writes."""

    def __init__(self, server, dice):
        self.server, self._dice = server, dice
        self.delay = 0
        self.away_until = 0
        self.is_flaky = False
        self._has_lagging_replica = False
        self._limit = 0

    def fill(self, is_full=True):
        self._limit = int(is_full)
        self.server("CONFIG", "SET", "maxmemory", self._limit)

    def let_replica_lag(self):
        """What is written from now on is lost at the next failover."""
        self._has_lagging_replica = True
        self.server("CONFIG", "SET", "maxmemory", 0)
        for words in (("SELECT", 1), ("FLUSHDB",), ("SELECT", 0), ("EVAL", _SNAPSHOT, 0)):
            self.server(*words)
        self.server("CONFIG", "SET", "maxmemory", self._limit)

    def confirm(self):
        """The replica catches up, as it must before a question counts as accepted."""
        if self._has_lagging_replica:
            self.let_replica_lag()

    def fail_over(self):
        self._has_lagging_replica = False
        self.server("SWAPDB", 0, 1)

    async def exchange(self, process, commands):
        if commands[0][0] == "BLPOP":  # Nobody hears the doorbell, so the agents poll.
            await asyncio.sleep(1)
            return [None]
        await asyncio.sleep(self.delay)
        await process.go_on()
        was_reset = self.is_flaky and now() > process.reset_at + 3
        if was_reset:
            process.reset_at = now() + self._dice.random()
        if now() < self.away_until or (was_reset and self._dice.random() < 0.5):
            raise redis.ConnectionError("the command was lost")
        replies = [self._run(command) for command in commands]
        await asyncio.sleep(self.delay)
        await process.go_on()
        if was_reset:
            raise redis.ConnectionError("the reply was lost")
        return replies

    def _run(self, command):
        try:
            return self.server.run(command, now())
        except redis.ResponseError as error:
            return error


class Process:
    """It has the real link to Redis, but for the socket. It can be killed, or frozen for a time."""

    def __init__(self, strained, settings):
        self.store = Store(settings)
        self.store.link.server.connections._exchange = lambda commands: strained.exchange(
            self, commands
        )
        self.role = self.task = None
        self.is_dead = False
        self.frozen_until = self.reset_at = 0

    def start(self, role):
        async def run():
            PROCESS.set(self)
            await role.run()

        self.role, self.task = role, asyncio.create_task(run())

    def kill(self):
        """From here on nothing that it does reaches Redis, a model or a tool."""
        if not self.is_dead:
            self.is_dead = True
            self.store.link.server.connections.refuse_more()
            self.task.cancel()

    async def go_on(self):
        if now() < self.frozen_until:
            await asyncio.sleep(self.frozen_until - now())
        if self.is_dead:
            raise Closed


class Model:
    """It reads its part in the question: a name, a number of words, and perhaps a tool to call."""

    def __init__(self, name):
        self.name, self.span_facts = name, {}
        self.fault = None
        self.hung = []
        """The question of each request that met a hang, and when it came."""

    async def reply(self, request, sink, last_resort):
        process = PROCESS.get()
        await process.go_on()
        name, words, *tool = request.messages[0].text.splitlines()[-1].split()
        if fault := self.fault:
            if fault is FailureKind.STALLED:
                self.hung.append((name, now()))
            await asyncio.sleep(STALL_SECONDS if fault is FailureKind.STALLED else 0.1)
            raise Failure(fault, "a simulated fault")
        step = sum(message.role == "assistant" for message in request.messages)
        said = words_of(name, step, int(words))
        for word in said:
            await asyncio.sleep(0.5)
            await process.go_on()
            sink.text(word)
        calls = (ToolCall(name, tool[0], "{}"),) if tool and not step else ()
        return Reply(ModelMessage("assistant", "".join(said), calls=calls), self.name)


def words_of(name, step, count):
    return [f"{name}.{step}.{number} " for number in range(count)]


class Tools:
    def __init__(self):
        self.runs = Counter()

    async def specs(self):
        return []

    async def instructions(self):
        return ""

    async def is_away(self, call):
        return False

    async def prompt_for(self, call, ref, guarded=()):
        return approval_prompt(call.name, {}, ref) if call.name == "pay" else None

    async def run(self, call, *_):
        process = PROCESS.get()
        await process.go_on()
        self.runs[call.id] += 1
        await asyncio.sleep(3 if call.name in ("lookup", "pay") else 0.2)
        if call.name == "crash":
            process.kill()
        elif call.name == "block":
            process.frozen_until = now() + BLOCK_SECONDS
        await process.go_on()
        return ToolResult("done")


class SimulatedAgent(Agent):
    def __init__(self, store, settings, models, tools):
        super().__init__(store, settings)
        chain = Chain([], STALL_SECONDS)
        chain._providers = models
        self._responder = ToolLoop(settings.agent, chain, tools)

    async def _open_responder(self, stack):
        return self._responder

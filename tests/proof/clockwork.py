"""Runs real workers and real Lua scripts in simulated time, with no real waiting."""

import asyncio
import socket
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import hiredis
import redis

from lastword_shared import clock
from lastword_shared.redis.link import Link
from lastword_shared.redis.scripts import compile_script
from lastword_shared.store import Store

EPOCH = 1_800_000_000
ROUNDS_IN_A_MOMENT = 20_000

# The scripts run unchanged, except that the clock which they ask is the simulated one, and
# that each change of a turn's state is noted. The key `ends` says when each key should expire.
_REAL_CALL = "local call = redis.call\n"
_SIMULATED_CALL = """
local moment = table.remove(ARGV)
local clock = tonumber(moment)
local function call(command, key, ...)
  if command == 'TIME' then return {0, clock * 1000} end
  if command == 'PEXPIRE' or command == 'PTTL' then
    if redis.call('EXISTS', key) == 0 then return command == 'PTTL' and -2 or 0 end
    if command == 'PEXPIRE' then return redis.call('ZADD', 'ends', clock + ..., key) and 1 end
    local left = (redis.call('ZSCORE', 'ends', key) or math.huge) - clock
    return left == math.huge and -1 or left > 0 and left or -2
  end
  if command == 'PERSIST' or command == 'DEL' then redis.call('ZREM', 'ends', key, ...) end
  if command ~= 'XADD' and command ~= 'SET' and command ~= 'HSET' then
    return redis.call(command, key, ...)
  end
  local words = {...}
  if command == 'XADD' and words[1] == '*' then
    words[1] = moment .. '-' .. redis.call('INCR', 'entries')
  end
  if command == 'SET' and words[2] == 'PX' then
    redis.call('ZADD', 'ends', clock + words[3], key)
    words = {words[1]}
  end
  for i = 1, command == 'HSET' and #words or 0, 2 do
    if words[i] == 'state' then
      redis.call('SADD', 'moves', (redis.call('HGET', key, 'state') or '') .. '>' .. words[i + 1])
    end
  end
  return redis.call(command, key, unpack(words))
end
"""


class SimulatedLoop(asyncio.BaseEventLoop):
    """It is its own selector, which skips to the next timer and never waits."""

    def __init__(self):
        super().__init__()
        self._selector, self._now, self._rounds = self, 0.0, 0

    def time(self):
        return self._now

    @contextmanager
    def as_the_clock(self):
        with clock.using(SimpleNamespace(time=lambda: EPOCH + self._now, monotonic=self.time)):
            yield

    def select(self, timeout):
        assert timeout is not None, "everything waits for something that will never happen"
        self._now += timeout
        self._rounds = 0 if timeout else self._rounds + 1
        assert self._rounds < ROUNDS_IN_A_MOMENT, "something spins, and time cannot pass"

    def run_in_executor(self, executor, function, *arguments):
        """A thread would end at no fixed moment."""

        async def run():
            return function(*arguments)

        return self.create_task(run())

    def _process_events(self, events):
        pass

    def _write_to_self(self):
        """A dropped async generator wakes its loop to be closed, and this one never sleeps."""


def named_by_its_source(*script):
    """Stands in for `compile_script`. Redis then never lacks a script, which would cost the first
    history a round trip that later ones are spared, and so change it when it is played alone."""
    _, source = compile_script(*script)
    return source, source


class Server:
    """A bare connection, since redis-py's would cost more than most scripts do."""

    def __init__(self, port):
        self._socket = socket.create_connection(("127.0.0.1", port))
        parse_error = redis.connection.DefaultParser.parse_error
        self._reader = hiredis.Reader(replyError=parse_error, encoding="utf-8")
        self._shas = {}

    def __call__(self, *words):
        self._socket.sendall(hiredis.pack_command(words))
        while (reply := self._reader.gets()) is False:
            received = self._socket.recv(65536)
            assert received, "Redis closed the connection"
            self._reader.feed(received)
        if isinstance(reply, Exception):
            raise reply
        return reply

    def run(self, words, now):
        if words[0] not in ("EVAL", "EVALSHA"):
            return self(*words)
        return self("EVALSHA", self._sha(words[1]), *words[2:], round((EPOCH + now) * 1000))

    def _sha(self, source):
        if source not in self._shas:
            assert _REAL_CALL in source
            self._shas[source] = self("SCRIPT", "LOAD", source.replace(_REAL_CALL, _SIMULATED_CALL))
        return self._shas[source]

    def close(self):
        self._socket.close()


class Process:
    """A process's links to Redis. It can be made to halt just before or after any step."""

    def __init__(self, server, settings):
        self.store = Store(settings)
        self.halts_in = None
        self.halted = None
        self.was_halted = False
        self.after_script = lambda name, arguments: None
        self._server = server
        self.store.link.server.send = self._send
        for link in self.store.shards:
            link.script = partial(self._script, link)

    async def _script(self, link, name, /, *extra, **arguments):
        if name == "ring":  # It runs beside the process's own steps, and is no step of the owner.
            return await Link.script(link, name, **arguments)
        await self.may_halt()
        reply = await Link.script(link, name, *extra, **arguments)
        self.after_script(name, arguments)
        await self.may_halt()
        return reply

    async def _send(self, command, alone):
        return self._server.run(command, asyncio.get_running_loop().time())

    async def may_halt(self):
        if self.halts_in == 0:
            self.halt()
        elif self.halts_in:
            self.halts_in -= 1
        if self.halted:
            await self.halted.wait()

    def halt(self):
        self.halts_in, self.halted, self.was_halted = None, self.halted or asyncio.Event(), True

    def resume(self):
        self.halted.set()
        self.halted = None

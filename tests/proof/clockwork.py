"""Runs real workers and real Lua scripts in simulated time, with no real waiting."""

import asyncio
import selectors
from functools import partial

import redis

from lastword_shared.store import Store
from lastword_shared.store.link import Link

EPOCH = 1_800_000_000

# The scripts run unchanged, except that the clock which they ask is the simulated one, and
# that each change of a turn's state is noted.
_REAL_CALL = "local call = redis.call\n"
_SIMULATED_CALL = """
local clock = tonumber(ARGV[#ARGV])
local function call(command, key, ...)
  local words = {...}
  if command == 'TIME' then return {0, clock * 1000} end
  if command == 'PEXPIRE' then return 1 end
  if command == 'PTTL' then return (tonumber(redis.call('HGET', 'ends', key)) or 0) - clock end
  if command == 'XADD' and words[1] == '*' then
    words[1] = ARGV[#ARGV] .. '-' .. redis.call('INCR', 'entries')
  end
  if command == 'SET' and words[2] == 'PX' then
    redis.call('HSET', 'ends', key, clock + words[3])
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


class _Skipper(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "everything waits for something that will never happen"
        self.now += timeout
        return []


class SimulatedLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._skipper = _Skipper()
        super().__init__(self._skipper)

    def time(self):
        return self._skipper.now

    monotonic = time


class Server:
    def __init__(self, port):
        self._connection = redis.Connection("127.0.0.1", port, decode_responses=True)
        self._shas = {}

    def __call__(self, *words):
        self._connection.send_command(*words, check_health=False)
        return self._connection.read_response()

    def run(self, words, now):
        if words[0] not in ("EVAL", "EVALSHA"):
            return self(*words)
        return self("EVALSHA", self._sha(*words[:2]), *words[2:], round((EPOCH + now) * 1000))

    def _sha(self, command, script):
        if command == "EVAL":
            assert _REAL_CALL in script
            simulated = self("SCRIPT", "LOAD", script.replace(_REAL_CALL, _SIMULATED_CALL))
            self._shas[self("SCRIPT", "LOAD", script)] = simulated
            return simulated
        if script not in self._shas:
            raise redis.exceptions.NoScriptError
        return self._shas[script]

    def close(self):
        self._connection.disconnect()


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

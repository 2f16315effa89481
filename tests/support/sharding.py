"""`TEST_SHARDS=4 pytest ...` runs any test on that many shards of the one test Redis.

Such a Redis would let a script use another shard's chat or turn, so `guard` makes that an error.
"""

import os
import re
from contextlib import contextmanager

from lastword_shared.redis import keys
from lastword_shared.redis.link import Link
from lastword_shared.redis.outage import ShardAway
from lastword_shared.redis.scripts import read_script
from lastword_shared.store.turns.attempts import Occupancy, Turns

SHARDS = int(os.environ.get("TEST_SHARDS", "0")) or None
VARIABLES = {"LASTWORD_SHARDS": str(SHARDS)} if SHARDS else {}
"""For the environment of a process that a test starts."""

_FLEET_KEY = re.compile(rf"\bK\.({'|'.join(keys.OF_THE_FLEET)})\b")
_GUARD = """
local function own(name)
  local room = string.match(name, '^[^:]*:?[^:]*')
  local shard = tonumber(string.sub(redis.sha1hex(room), 1, 8), 16) % {count}
  if shard ~= {shard} then error(name .. ' belongs to shard ' .. shard .. ', not to {shard}') end
  return name
end
for _, kind in ipairs({{{kinds}}}) do
  local key = K[kind]
  if key then K[kind] = function(name) return key(own(name)) end end
end
""".replace("\n", " ")


def guard(patch):
    """A chat's keys are checked in Lua, a fleet's keys as it is compiled, and turns in Python."""
    as_lua, script, claim, homes = keys.Keys.as_lua, Link.script, Turns.claim, {}

    def guarded_keys(key, source):
        if key.shard is None:
            return as_lua(key, source)
        assert not (key.shard and _FLEET_KEY.search(source)), "a fleet's key is in the first shard"
        # Another shard keeps a chat's spool while its own is away.
        kinds = ", ".join(repr(kind) for kind in keys.OF_A_CHAT if kind != "spool")
        return as_lua(key, source) + _GUARD.format(count=_count(key), shard=key.shard, kinds=kinds)

    async def guarded_script(link, name, /, *extra, **arguments):
        turn, fleet = arguments.get("turn"), link.key.prefix.rpartition("{")[0] + _count(link.key)
        if turn and "chat" in arguments:
            homes[fleet, turn] = link.key
        elif "K.turn(" in read_script(name)[-1]:
            for each in [turn, *(batch["turn"] for batch in arguments.get("batches", ()))]:
                home = homes.get((fleet, each), link.key)
                if home.shard != link.key.shard:  # A turn that is gone is looked for in any shard.
                    is_there = await link.command("EXISTS", home("turn", each))
                    assert not is_there, f"{name} is misrouted"
        return await script(link, name, *extra, **arguments)

    async def claim_anywhere(turns, limit, max_tries, occupancy=None, *, shard=None):
        """A test that plays the agent itself means the jobs of all shards."""
        attempts, waits, here = [], [], occupancy or Occupancy()
        for each in range(len(turns.shards)) if shard is None else [shard]:
            more, wait = await claim(turns, limit - len(attempts), max_tries, here, shard=each)
            attempts, waits = attempts + more, [*waits, wait]
            cells = [attempt.cell for attempt in more if attempt.cell]
            cell = cells[0] if cells else here.cell
            here = Occupancy(here.turns + len(more), here.suspects + len(cells), cell)
        return attempts, min(waits)

    if SHARDS:
        patch.setattr(Turns, "claim", claim_anywhere)
        patch.setattr(keys.Keys, "as_lua", guarded_keys)
        patch.setattr(Link, "script", guarded_script)


def _count(key):
    return key.prefix.rpartition("of")[2].partition(".")[0]


async def link_of(store, kind, name=""):
    """The shard that holds a key. A list of each shard's own is taken from the busiest of them."""
    shards = store.shards
    if kind in keys.OF_A_TURN:
        return await shards.of_turn(str(name))
    if kind in keys.OF_THE_FLEET or kind == "bot":
        return shards.home
    if name:
        return shards.of_chat(name)
    sizes = await shards.ask_all(lambda link: link.command("ZCARD", link.key(kind)))
    return shards[sizes.index(max(sizes))]


async def on_key(store, command, kind, name="", *more):
    """Runs a command on one of the store's keys, in whichever shard that is."""
    link = await link_of(store, kind, name) if store.shards.count else store.link
    return await link.command(command, link.key(kind, str(name)), *more)


async def lapse(store, *turns):
    """Spares a test the five seconds until the leases of a lost agent process end."""
    for turn in turns:
        link = await store.shards.of_turn(turn)
        if await link.command("HGET", link.key("turn", turn), "lease_until"):
            await link.command("HSET", link.key("turn", turn), "lease_until", 1)
            await link.command("ZADD", link.key("jobs"), "XX", 1, f"{link.key.prefix}:{turn}")


@contextmanager
def shard_away(monkeypatch, away):
    """The shard of that link is away for every role in this process, as if its slot migrated."""

    def refusing(send):
        async def send_unless_away(link, *arguments, **named):
            if link.is_away:
                raise ShardAway("its slot migrates")
            return await send(link, *arguments, **named)

        return send_unless_away

    with monkeypatch.context() as patch:
        for name in ("script", "command"):
            patch.setattr(Link, name, refusing(getattr(Link, name)))
        patch.setattr(Link, "is_away", property(lambda link: link.shard == away.shard))
        yield

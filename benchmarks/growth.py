"""Each benchmark prints its figures, and returns whether its cost kept in step with its work."""

import asyncio
import statistics
import time
from collections import Counter

from benchmarks.fleet import DELTAS_PER_SECOND, answer, fleet
from lastword_shared.notices import Notice

WORKERS = "agent", "delivery", "watchdog"
NOISE = 1.3
"""Cost per unit of work may rise this much before it counts as growth."""


async def _stream(running, chats, characters=2000, delta=4):
    """Microseconds of CPU per delta, for all processes and for Redis alone, and the turns."""
    reply = answer(characters, delta)
    running.model.script(reply)
    before = running.cpu(), running.cpu("redis")
    turns = await running.ask(chats, over=2)
    await running.settle()
    scale = 1e6 / (chats * len(reply.text))
    return (running.cpu() - before[0]) * scale, (running.cpu("redis") - before[1]) * scale, turns


async def answer_length():
    """20 answers of 20,000 characters, then of 200,000, in deltas of 80."""
    async with fleet(*WORKERS) as running:
        short, long = [(await _stream(running, 20, size, 80))[0] for size in (20_000, 200_000)]
    print(f"  CPU per delta: {short:.0f} us, then {long:.0f} us")
    return long <= short * NOISE


async def live_chats():
    """30 chats that stream at once, then 300."""
    async with fleet(*WORKERS) as running:
        (few, _, _), (many, redis, _) = [await _stream(running, chats) for chats in (30, 300)]
    share = redis * DELTAS_PER_SECOND / 1e6
    print(f"  CPU per delta: {few:.0f} us, then {many:.0f} us")
    print(f"  Redis: {share * 1e6:.0f} us a second per stream, so {1 / share:,.0f} fill its core")
    return many <= few * NOISE


_CLONE = """
local sample, turn, first = 'lastword:chat:' .. ARGV[1], ARGV[2], tonumber(ARGV[3])
for n = first, first + 999 do
  redis.call('COPY', 'lastword:turn:' .. turn, 'lastword:turn:idle' .. n)
  for _, kind in ipairs({':events', ':history', ':turns', ':state'}) do
    redis.call('COPY', sample .. kind, 'lastword:chat:telegram:idle' .. n .. kind)
  end
end
"""


async def idle_chats():
    """100 chats that stream alone, then beside 100,000 copies of a settled chat."""
    async with fleet(*WORKERS) as running:
        (turn,) = await running.ask(1)
        await running.settle()
        sample = (await running.store.turns.get(turn)).chat
        alone, _, _ = await _stream(running, 100)
        await running.redis("CONFIG", "SET", "auto-aof-rewrite-percentage", 0)
        for first in range(0, 100_000, 1000):
            await running.redis("EVAL", _CLONE, 0, sample, turn, first)
        beside, _, _ = await _stream(running, 100)
        keys = await running.redis("DBSIZE")
    print(f"  CPU per delta: {alone:.0f} us, then {beside:.0f} us among {keys:,} keys")
    return beside <= alone * NOISE


async def _drain(finals):
    async with fleet("watchdog") as running:
        for _ in range(finals // 100):
            notify, done = running.store.intake.notify, Notice.verbatim("Done. " * 50)
            await asyncio.gather(*(notify(running.new_chat(), done) for _ in range(100)))
        await running.start("delivery")
        began, cpu, sent = time.monotonic(), running.cpu(), len(running.telegram.chats)
        await running.settle()
        assert [len(chat) for chat in running.telegram.chats.values()] == [1] * finals
        return time.monotonic() - began, (running.cpu() - cpu) * 1e6 / (finals - sent)


async def backlog():
    """1,000 finals that wait when delivery starts, then 10,000; the bot may make 1,000 calls/s."""
    (small_s, small), (large_s, large) = await _drain(1000), await _drain(10_000)
    print(f"  CPU per final: {small:.0f} us, then {large:.0f} us")
    print(f"  drained in {small_s:.1f} s, then {large_s:.1f} s")
    return large <= small * NOISE


async def memory():
    """After 1,000 settled turns of 500 characters, each in its own chat, and after 10,000."""
    async with fleet(*WORKERS) as running:
        running.model.script("word " * 100)
        empty, figures = await running.redis_bytes(), []
        for batch in range(1, 101):
            await running.ask(100)
            await running.settle()
            if batch in (10, 100):
                per_turn = (await running.redis_bytes() - empty) / (batch * 100)
                figures.append((per_turn, sum(map(running.megabytes, WORKERS))))
    (early, early_mb), (late, late_mb) = figures
    print(f"  Redis per turn: {early:,.0f} bytes, then {late:,.0f} bytes")
    print(f"  agent, delivery and watchdog: {early_mb:.0f} MB, then {late_mb:.0f} MB")
    return late <= early * NOISE and late_mb <= early_mb * 1.1


async def sharing():
    """Who holds 120 streaming chats, with 1, 2 and 4 delivery workers and when one joins late."""
    even = True
    async with fleet(*WORKERS) as running:
        running.model.script(answer(2400))
        for joining, late in ((0, 0), (1, 0), (1, 1), (0, 0)):
            await running.start(*["delivery"] * joining)
            turns = await running.ask(120, over=2)
            await running.start(*["delivery"] * late)
            await asyncio.sleep(5)
            chats = [(await running.store.turns.get(turn)).chat for turn in turns]
            owners = [
                await running.redis("HGET", f"lastword:chat:{c}:state", "owner") for c in chats
            ]
            shares = sorted(Counter(filter(None, owners)).values())
            workers = sum(role == "delivery" for role, _ in running.processes)
            print(f"  {workers} workers{', one of them 5 s after it joined' * late}: {shares}")
            even &= len(shares) == workers and shares[0] >= 0.6 * 120 / workers
            await running.settle()
    return even


async def fsync():
    """200 chats that stream at once, with appendfsync everysec and then always."""
    for policy in ("everysec", "always"):
        async with fleet(*WORKERS, appendfsync=policy) as running:
            total, redis, turns = await _stream(running, 200)
            records = [await running.store.turns.get(turn) for turn in turns]
        lags = [(r.delivery.acked_at - r.progress.finished_at) * 1000 for r in records]
        median, p95 = statistics.median(lags), statistics.quantiles(lags, n=20)[-1]
        print(f"  {policy}: CPU per delta {total:.0f} us, of which {redis:.0f} in Redis")
        print(f"  {policy}: final to ack {median:.0f} ms median, {p95:.0f} ms p95")
    return True


BENCHMARKS = [answer_length, live_chats, idle_chats, backlog, memory, sharing, fsync]

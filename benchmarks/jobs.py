"""A job of 2,000 tool calls, whose last step must cost no more than its first."""

import asyncio
from itertools import pairwise

from benchmarks.fleet import fleet
from benchmarks.growth import NOISE, WORKERS
from lastword_shared import codec
from tests.support.agui import FINISHED, STARTED, AgentServer, calls, result, says
from tests.support.models import Gate

CALLS, BLOCK, PAUSE_SECONDS = 2000, 200, 0.02


class _Pause(Gate):
    async def hold(self):
        await asyncio.sleep(PAUSE_SECONDS)


def _script(gates, narrates):
    yield STARTED
    for number in range(CALLS + 1):
        if number % BLOCK == 0:
            yield gates[number // BLOCK]
        if number < CALLS:
            yield from says(f"Now file {number}.", name=f"m{number}") if narrates else ()
            yield from calls(f"c{number}", "read", path=f"src/{number}.py")
            yield from (_Pause(), result(f"c{number}", "line\n" * 100))
    yield from (*says("Done."), FINISHED)


async def _measure(running):
    """CPU seconds, bytes sent to Redis, calls to Telegram, and the memory of Redis."""
    await asyncio.sleep(0.5)
    stats = await running.redis("INFO", "stats")
    sent = int(stats.partition("total_net_input_bytes:")[2].split()[0])
    made = len(running.telegram.called("sendMessage", "editMessageText"))
    return running.cpu(), sent, made, await running.redis_bytes()


async def _play(narrates):
    gates, marks = [Gate() for _ in range(CALLS // BLOCK + 1)], []
    async with AgentServer() as agent, fleet() as running:
        agent.script(_script(gates, narrates))
        await running.start(*WORKERS, AGENTS=codec.dump({"default": {"url": agent.url}}))
        (turn,) = await running.ask(1)
        for gate in gates:
            await gate.reached.wait()
            marks.append(await _measure(running))
            gate.open()
        await running.settle()
        assert (await running.store.turns.get(turn)).progress.status == "done"
        (chat,) = running.telegram.chats.values()
    blocks = [[b - a for a, b in zip(*pair, strict=True)] for pair in pairwise(marks)]
    cpu, sent, made, _ = zip(*blocks, strict=True)
    print(f"  {'with' if narrates else 'without'} a line before each call, in blocks of {BLOCK}:")
    print("    ms of CPU a step:", *(f"{each * 1000 / BLOCK:.1f}" for each in cpu))
    print("    kB to Redis a step:", *(f"{each / 1000 / BLOCK:.1f}" for each in sent))
    print("    kB more in Redis:", *(f"{(m[3] - marks[0][3]) / 1000:.0f}" for m in marks[1:]))
    print("    calls to Telegram:", *made, f"and in the end {len(chat)} messages")
    return all(each[-1] <= each[0] * NOISE for each in (cpu, sent, made))


async def long_job():
    """An outside agent makes 2,000 calls, 20 ms apart, each with a result of 500 characters."""
    return all([await _play(narrates) for narrates in (False, True)])

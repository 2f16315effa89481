"""One fleet under mixed load, with every feature on and processes killed throughout.

ENDURANCE_MINUTES sets how long it runs, and ENDURANCE_SEED what happens.
"""

import asyncio
import os
import shutil
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

from tests.support.fleet import ROLES
from . import growth, promises
from .api import eventually
from .visitors import Visitors
from .world import RETENTION_SECONDS, World

SAMPLE_SECONDS = 10
SHORTEST_JUDGED = 5 * RETENTION_SECONDS
"""In a shorter run, Redis is still filling when the first quarter ends."""


async def endurance():
    """Two processes of each role serve every feature for an hour, while one of each is killed."""
    seconds = 60 * float(os.environ.get("ENDURANCE_MINUTES", 60))
    folder = Path(tempfile.mkdtemp(prefix="endurance-"))
    print(f"  Logs are in {folder}, which stays if the run fails.", flush=True)
    world = World(folder, os.environ.get("ENDURANCE_SEED", "0"))
    visitors = Visitors(world)
    async with AsyncExitStack() as stack:
        await world.start(stack)
        samples = await _play(world, visitors, seconds)
        promises.check_words(world)
        promises.check_actions(world)
        await promises.check_people(world, visitors.erased)
    world.counts["errors logged"] = sum(r["level"] == "error" for r in world.processes.records())
    _report(world, visitors)
    _report_growth(world, samples, is_judged=seconds >= SHORTEST_JUDGED)
    print(f"  failures: {len(world.failures)}")
    if not world.failures:
        shutil.rmtree(folder)
    return not world.failures


async def _play(world, visitors, seconds):
    async def is_listening():
        return world.discord.connected

    async def keep_striking(dice):
        while not visitors.is_over:
            await world.processes.strike(dice)

    await eventually(is_listening, "ingress to connect to Discord")
    await visitors.greet_regulars()
    samples, began = [], time.monotonic()
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(visitors.run())
        tasks.create_task(keep_striking(world.dice("faults")))
        while time.monotonic() - began < seconds:
            await asyncio.sleep(SAMPLE_SECONDS)
            _require_the_spared(world)
            await growth.scrape(world)
            samples.append(await growth.sample(world))
            world.forget_calls()
            if len(samples) % 6 == 0:
                figures = (f"{name} {round(value, 1)}" for name, value in samples[-1].items())
                print(f"  {', '.join(figures)}", flush=True)
        visitors.is_over = True
    return samples


def _require_the_spared(world):
    for role in ROLES:
        assert world.processes.spared.process(role).returncode is None, f"the spared {role} ended"


def _report(world, visitors):
    counts = {"answers": len(world.questions), "chats": len(world.chats)}
    counts |= {"people erased": len(visitors.erased), **world.processes.faults}
    for name, count in (counts | dict(sorted(world.counts.items()))).items():
        print(f"  {name:<24}{count:>9,}")


def _report_growth(world, samples, is_judged):
    print(f"  {'median of':<24}{'2nd quarter':>12}{'4th quarter':>12}{'may rise':>10}")
    for name, early, late, allowed in growth.compare(samples):
        print(f"  {name:<24}{early:>12.1f}{late:>12.1f}{allowed:>10.1f}")
        if is_judged and late - early > allowed:
            world.fail(f"{name} grew")
    if not is_judged:
        print(f"  Growth is judged only in a run of {SHORTEST_JUDGED // 60} minutes or more.")

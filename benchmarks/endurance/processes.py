"""Two processes of each role and a Redis, and the faults that strike them."""

import asyncio
import json
import signal
from collections import Counter
from contextlib import asynccontextmanager

from tests.support.fleet import ROLES, Fleet

PAUSE_SECONDS = 5, 25
"""The least and the most time between two faults."""
START_SECONDS = 900
"""On a machine that is overloaded, a process may take minutes to start."""


class Processes:
    """One process of each role is spared, and the other is a victim that starts again."""

    def __init__(self, redis, spared, victims):
        self.redis, self.spared, self.victims = redis, spared, victims
        self.faults = Counter()

    def ports(self, role):
        return [self.spared.ports[role], self.victims.ports[role]]

    async def strike(self, dice):
        """Waits a while, ends a process, and returns once its successor is ready."""
        await asyncio.sleep(dice.uniform(*PAUSE_SECONDS))
        (name,) = dice.choices([*ROLES, "redis"], [2, 3, 3, 2, 1])
        how = dice.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM])
        self.faults["Redis" if name == "redis" else how.name] += 1
        if name == "redis":
            self.redis.process.send_signal(how)
            await asyncio.to_thread(self.redis.process.wait)
            # An outage that is longer than a lease lets a victim take over what a spared one led.
            await asyncio.sleep(dice.uniform(0, 8))
            await asyncio.to_thread(self.redis.start)
        else:
            process = self.victims.process(name)
            process.send_signal(how)
            await process.wait()
            await self.victims.start(name, within=START_SECONDS)

    def records(self):
        """Yields each line of JSON that any process has logged."""
        for fleet in (self.spared, self.victims):
            for role in ROLES:
                lines = fleet.log(role).splitlines()
                yield from (json.loads(line) for line in lines if line.startswith('{"time"'))


@asynccontextmanager
async def started(folder, redis, settings, dotenv):
    """The victims start first, so that they are the first to poll and to serve the sinks."""
    async with (
        Fleet(folder / "spared", **settings) as spared,
        Fleet(folder / "victims", **settings) as victims,
    ):
        for name, fleet in (("victims", victims), ("spared", spared)):
            (folder / name / ".env").write_text(dotenv)
            await fleet.start(*ROLES, within=START_SECONDS)
        yield Processes(redis, spared, victims)

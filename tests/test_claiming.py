import asyncio
from contextlib import closing

from lastword_shared.runtime.role import QUIET_POLL_SECONDS, ClaimScheduler, Role
from tests.proof.clockwork import SimulatedLoop


class Idle(Role):
    async def run(self):
        await asyncio.sleep(2.5 * QUIET_POLL_SECONDS)
        self.stopping.set()


def test_a_poll_that_comes_a_rounding_error_early_is_not_repeated():
    polled = []

    async def claim(shard, limit):
        polled.append(shard)
        return QUIET_POLL_SECONDS

    async def poll():
        await asyncio.sleep(QUIET_POLL_SECONDS - 1e-8)
        role, claiming = Idle(), ClaimScheduler(2, claim, lambda: 100, 10)
        await asyncio.gather(role.run(), claiming.run(role, asyncio.sleep(100)))

    with closing(SimulatedLoop()) as loop:
        loop.run_until_complete(poll())
    assert polled == [0, 1] * 3

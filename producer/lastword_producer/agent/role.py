"""The agent role: claims questions, and answers them."""

import asyncio
from contextlib import AsyncExitStack
from functools import partial

from lastword_producer.agent.job import Answerer
from lastword_producer.agent.responder import Responder
from lastword_producer.agent.roster import open_roster
from lastword_producer.agent.suspects import Suspects
from lastword_producer.agent.worker import LeaseWorker
from lastword_producer.publisher import Publisher
from lastword_shared.runtime import metrics
from lastword_shared.runtime.claiming import POLL_SECONDS, Claiming
from lastword_shared.runtime.role import Role, cancel
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.link import Link

CLAIM_AT_ONCE = 10


class Agent(Role):
    name = "agent"

    def __init__(self, store: Store, settings: Settings) -> None:
        super().__init__()
        self._store, self._settings = store, settings
        self._suspects = Suspects()

    async def run(self) -> None:
        store, settings = self._store, self._settings
        async with AsyncExitStack() as stack:
            responder = await self._open_responder(stack)
            publisher = Publisher(store, settings)
            stack.push_async_callback(publisher.close)
            answerer = Answerer(store, settings, publisher, responder, self._suspects.release)
            worker = LeaseWorker(store, answerer.answer, self._suspects.release)
            try:
                claim, room = partial(self._claim, worker), partial(self._room, worker)
                self._claiming = Claiming(len(store.shards), claim, room, CLAIM_AT_ONCE)
                listen = partial(self._listen, worker)
                await self._claiming.run(self, store.shards.bells.keep_listening(listen))
                if worker.tasks:
                    await asyncio.wait(worker.tasks.values(), timeout=settings.agent.grace_seconds)
            finally:
                await cancel(*worker.tasks.values())

    async def _open_responder(self, stack: AsyncExitStack) -> Responder:
        return await open_roster(self._settings, self._store.routing, stack)

    def _room(self, worker: LeaseWorker) -> int:
        if self._suspects.one_runs_alone:
            return 0
        return self._settings.agent.max_turns - len(worker.tasks)

    async def _claim(self, worker: LeaseWorker, shard: int, limit: int) -> float:
        if not limit:
            return POLL_SECONDS / 5
        occupancy = self._suspects.occupancy(len(worker.tasks))
        attempts, next_in = await self._store.turns.claim(
            limit, self._settings.agent.max_tries, occupancy, shard=shard
        )
        for attempt in attempts:
            if attempt.taken_over:
                metrics.TAKEOVERS.labels(self.name).inc()
            # A claim in another shard may have taken the room, or brought suspects, meanwhile.
            if self._room(worker) <= 0 or not self._suspects.go_with(attempt, occupancy):
                await self._store.turns.give_back(attempt)
                continue
            self._suspects.admit(attempt)
            if attempt.runs_alone:  # The others go back to the queue, at no cost to them.
                await cancel(*worker.tasks.values())
            await worker.start(attempt)
        return min(max(next_in, 0), self._claiming.quiet_seconds)

    async def _listen(self, worker: LeaseWorker, porch: Link) -> None:
        if self._room(worker) <= 0:
            await asyncio.sleep(POLL_SECONDS)
        elif (shard := await self._store.turns.doorbell(porch)) is not None:
            self._claiming.ring(shard)

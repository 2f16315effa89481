"""The agent role: claims questions, and answers them."""

import asyncio
import logging
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial

from lastword_producer.backends.responder import Responder
from lastword_producer.writing.publisher import Publisher
from lastword_shared.redis.link import Link
from lastword_shared.redis.outage import retry_redis
from lastword_shared.redis.shards import FactAway
from lastword_shared.runtime.fairness import ReservedSlots
from lastword_shared.runtime.role import POLL_SECONDS, ClaimScheduler, Role
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.turns.attempts import Attempt
from lastword_shared.tasks import cancel
from lastword_shared.telemetry import metrics
from .attempt import AttemptRunner
from .quarantine import Quarantine
from .router import open_router
from .worker import LeaseWorker

log = logging.getLogger(__name__)


CLAIM_AT_ONCE = 10


class Agent(Role):
    name = "agent"

    def __init__(self, store: Store, settings: Settings) -> None:
        super().__init__()
        self._store, self._settings = store, settings
        self._quarantine = Quarantine()
        # A person's share of the slots ends before their account's, which their neighbours need.
        slots = settings.agent.max_turns
        twentieth = (slots + 10) // 20
        self._accounts = ReservedSlots(slots, twentieth)
        self._people = ReservedSlots(slots, 2 * twentieth)
        self._running: set[Attempt] = set()
        accounts = list(settings.all_accounts())
        self._only_account = accounts[0] if len(accounts) == 1 and not settings.secret_key else ""

    async def run(self) -> None:
        store, settings = self._store, self._settings
        async with AsyncExitStack() as stack:
            responder = await self._open_responder(stack)
            publisher = Publisher(store, settings)
            stack.push_async_callback(publisher.close)
            runner = AttemptRunner(store, settings, publisher, responder, self._quarantine.release)
            worker = LeaseWorker(store, partial(self._answer, runner), self._release)
            try:
                claim, room = partial(self._claim, worker), partial(self._room, worker)
                self._claiming = ClaimScheduler(len(store.shards), claim, room, CLAIM_AT_ONCE)
                listen = partial(self._listen, worker)
                await self._claiming.run(self, store.shards.bells.keep_listening(listen))
                if worker.tasks:
                    await asyncio.wait(worker.tasks.values(), timeout=settings.agent.grace_seconds)
            finally:
                await cancel(*worker.tasks.values())

    async def _open_responder(self, stack: AsyncExitStack) -> Responder:
        return await open_router(self._settings, self._store, stack)

    async def _answer(self, runner: AttemptRunner, attempt: Attempt) -> None:
        try:
            await runner.answer(attempt)
        except FactAway as away:
            if attempt.number == 1:
                log.warning("turn %s waits: %s", attempt.turn, away)
            await retry_redis(partial(self._store.turns.defer, attempt))

    def _release(self, attempt: Attempt) -> None:
        self._running.discard(attempt)
        self._quarantine.release(attempt)

    def _passed_over(self, worker: LeaseWorker) -> tuple[str, ...]:
        """The accounts and the people who have their share. A program counts as one person."""
        accounts = (each.account for each in self._running if each.account != self._only_account)
        people = (f"{each.account} {each.sender}" for each in self._running)
        taken = len(worker.tasks)
        return self._accounts.passed_over(taken, accounts) + self._people.passed_over(taken, people)

    def _room(self, worker: LeaseWorker) -> int:
        if self._quarantine.one_runs_alone:
            return 0
        return min(shares.room(len(worker.tasks)) for shares in (self._accounts, self._people))

    async def _claim(self, worker: LeaseWorker, shard: int, limit: int) -> float:
        if not limit:
            return POLL_SECONDS / 5
        passed_over = self._passed_over(worker)
        occupancy = replace(self._quarantine.occupancy(len(worker.tasks)), passed_over=passed_over)
        attempts, next_in = await self._store.turns.claim(
            limit, self._settings.agent.max_tries, occupancy, shard=shard
        )
        for attempt in attempts:
            if attempt.taken_over:
                metrics.TAKEOVERS.labels(self.name).inc()
            # A claim in another shard may have taken the room, or brought suspects, meanwhile.
            if self._room(worker) <= 0 or not self._quarantine.is_compatible(attempt, occupancy):
                await self._store.turns.give_back(attempt)
                continue
            self._quarantine.admit(attempt)
            if attempt.runs_alone:  # The others go back to the queue, at no cost to them.
                await cancel(*worker.tasks.values())
            self._running.add(attempt)
            await worker.start(attempt)
        return min(max(next_in, 0), self._claiming.quiet_seconds)

    async def _listen(self, worker: LeaseWorker, bell_shard: Link) -> None:
        """A process that may pass a job over leaves the doorbell to the others, and polls."""
        if self._room(worker) <= 0 or self._passed_over(worker):
            await asyncio.sleep(POLL_SECONDS)
            for link in self._store.shards:
                self._claiming.ring(link.shard)
        elif (shard := await self._store.turns.doorbell(bell_shard)) is not None:
            self._claiming.ring(shard)

"""The agent role: claims questions, and answers them."""

import asyncio
import logging
from contextlib import AsyncExitStack
from dataclasses import replace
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
from lastword_shared.runtime.shares import Shares
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.home import FactAway
from lastword_shared.store.link import Link
from lastword_shared.store.outage import patiently
from lastword_shared.store.turns import Attempt

log = logging.getLogger(__name__)

CLAIM_AT_ONCE = 10


class Agent(Role):
    name = "agent"

    def __init__(self, store: Store, settings: Settings) -> None:
        super().__init__()
        self._store, self._settings = store, settings
        self._suspects = Suspects()
        # A person is stopped before their account is, or their neighbours would be stopped too.
        places = settings.agent.max_turns
        twentieth = (places + 10) // 20
        self._accounts, self._people = Shares(places, twentieth), Shares(places, 2 * twentieth)
        self._running: set[Attempt] = set()
        accounts = list(settings.all_accounts())
        self._only_account = accounts[0] if len(accounts) == 1 and not settings.secret_key else ""

    async def run(self) -> None:
        store, settings = self._store, self._settings
        async with AsyncExitStack() as stack:
            responder = await self._open_responder(stack)
            publisher = Publisher(store, settings)
            stack.push_async_callback(publisher.close)
            answerer = Answerer(store, settings, publisher, responder, self._suspects.release)
            worker = LeaseWorker(store, partial(self._answer, answerer), self._release)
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
        return await open_roster(self._settings, self._store, stack)

    async def _answer(self, answerer: Answerer, attempt: Attempt) -> None:
        try:
            await answerer.answer(attempt)
        except FactAway as away:
            if attempt.number == 1:
                log.warning("turn %s waits: %s", attempt.turn, away)
            defer = partial(self._store.shards[attempt.shard].script, "defer_job")
            await patiently(partial(defer, turn=attempt.turn, attempt=attempt.number))

    def _release(self, attempt: Attempt) -> None:
        self._running.discard(attempt)
        self._suspects.release(attempt)

    def _passed_over(self, worker: LeaseWorker) -> tuple[str, ...]:
        """The accounts and the people who have their share. A program counts as one person."""
        accounts = (each.account for each in self._running if each.account != self._only_account)
        people = (f"{each.account} {each.sender}" for each in self._running)
        taken = len(worker.tasks)
        return self._accounts.passed_over(taken, accounts) + self._people.passed_over(taken, people)

    def _room(self, worker: LeaseWorker) -> int:
        if self._suspects.one_runs_alone:
            return 0
        return min(shares.room(len(worker.tasks)) for shares in (self._accounts, self._people))

    async def _claim(self, worker: LeaseWorker, shard: int, limit: int) -> float:
        if not limit:
            return POLL_SECONDS / 5
        passed_over = self._passed_over(worker)
        occupancy = replace(self._suspects.occupancy(len(worker.tasks)), passed_over=passed_over)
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
            self._running.add(attempt)
            await worker.start(attempt)
        return min(max(next_in, 0), self._claiming.quiet_seconds)

    async def _listen(self, worker: LeaseWorker, porch: Link) -> None:
        """A process that may pass a job over leaves the doorbell to the others, and polls."""
        if self._room(worker) <= 0 or self._passed_over(worker):
            await asyncio.sleep(POLL_SECONDS)
            for link in self._store.shards:
                self._claiming.ring(link.shard)
        elif (shard := await self._store.turns.doorbell(porch)) is not None:
            self._claiming.ring(shard)

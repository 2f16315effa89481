"""The agent role: claims questions, and answers them."""

import asyncio
from contextlib import AsyncExitStack, suppress
from functools import partial

from lastword_producer.agent.freeze_guard import guarding_against_freezes
from lastword_producer.agent.job import Answerer
from lastword_producer.agent.loop import ToolLoop
from lastword_producer.agent.responder import Responder
from lastword_producer.agent.suspects import Suspects
from lastword_producer.agent.worker import LeaseWorker
from lastword_producer.providers.chain import Chain
from lastword_producer.publisher import Publisher
from lastword_producer.tools import Toolbox
from lastword_shared.errors import Unavailable
from lastword_shared.runtime import metrics
from lastword_shared.runtime.role import Role, cancel
from lastword_shared.settings import Settings
from lastword_shared.store import Store

POLL_SECONDS = 0.5
CLAIM_AT_ONCE = 10


class Agent(Role):
    name = "agent"

    def __init__(self, store: Store, settings: Settings) -> None:
        super().__init__()
        self._store, self._settings = store, settings
        self._doorbell = asyncio.Event()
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
                claim = partial(self._claim, worker)
                await self.keep_claiming(claim, self._doorbell, self._listen(worker))
                if worker.tasks:
                    await asyncio.wait(worker.tasks.values(), timeout=settings.agent.grace_seconds)
            finally:
                await cancel(*worker.tasks.values())

    async def _open_responder(self, stack: AsyncExitStack) -> Responder:
        settings = self._settings
        chain = Chain(settings.providers, settings.agent.stall_seconds)
        stack.push_async_callback(chain.close)
        toolbox = await Toolbox.open(settings.agent, settings.limits)
        stack.push_async_callback(toolbox.close)
        stack.enter_context(guarding_against_freezes(settings.agent.tool_seconds))
        return ToolLoop(settings.agent, chain, toolbox)

    def _room(self, worker: LeaseWorker) -> int:
        if self._suspects.one_runs_alone:
            return 0
        return self._settings.agent.max_turns - len(worker.tasks)

    async def _claim(self, worker: LeaseWorker) -> float:
        """Returns how long to wait before the next claim."""
        if not (room := self._room(worker)):
            return POLL_SECONDS / 5
        with suppress(Unavailable):
            attempts, next_in = await self._store.turns.claim(
                min(room, CLAIM_AT_ONCE),
                self._settings.agent.max_tries,
                self._suspects.occupancy(len(worker.tasks)),
            )
            for attempt in attempts:
                if attempt.taken_over:
                    metrics.TAKEOVERS.labels(self.name).inc()
                if attempt.runs_alone:  # The others go back to the queue, at no cost to them.
                    await cancel(*worker.tasks.values())
                self._suspects.admit(attempt)
                await worker.start(attempt)
            return min(max(next_in, 0), POLL_SECONDS)
        return POLL_SECONDS

    async def _listen(self, worker: LeaseWorker) -> None:
        while True:
            with suppress(Unavailable):
                if self._room(worker):
                    if await self._store.turns.doorbell():
                        self._doorbell.set()
                    continue
            await asyncio.sleep(POLL_SECONDS)

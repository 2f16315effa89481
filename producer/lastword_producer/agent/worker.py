"""arq's worker, with a lease and a doorbell.

Stock arq polls, starves past `queue_read_limit`, waits out a job's whole timeout after a SIGKILL
and dies with its Redis connection. Here a script claims jobs, the publisher renews their leases,
and the final removes them. arq still defines the job, and loads and runs it.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, cast

import orjson
from arq import ArqRedis, Worker, func
from redis.asyncio import ConnectionPool
from redis.asyncio.client import Pipeline

from lastword_shared import clock
from lastword_shared.redis.outage import retry_redis
from lastword_shared.redis.shards import Shards
from lastword_shared.store import Store
from lastword_shared.store.turns.attempts import Attempt
from lastword_shared.tasks import cancel

log = logging.getLogger(__name__)


class _Transaction(Pipeline):
    """Collects commands as any pipeline does, and never takes a connection from its pool."""

    def __init__(self, shards: Shards) -> None:
        super().__init__(ConnectionPool(), {}, transaction=True, shard_hint=None)
        self._shards = shards

    async def execute(self, raise_on_error: bool = True) -> list[Any]:
        commands = [[str(word) for word in words] for words, _ in self.command_stack]
        return await retry_redis(lambda: self._transact(commands))

    async def _transact(self, commands: list[list[str]]) -> list[Any]:
        link = await self._shards.of_turn(commands[0][1].rpartition(":")[2])  # It is a job's key.
        return list(await link.script("transact", commands=commands))


@dataclass(frozen=True)
class ShardsForArq:
    """Takes the place of arq's Redis client. arq loads a job in a transaction, which a full Redis
    refuses and an outage fails. Through a link it runs as a script, and waits for Redis."""

    shards: Shards

    def pipeline(self, transaction: bool) -> Pipeline:
        return _Transaction(self.shards)


class LeaseWorker(Worker):
    def __init__(
        self,
        store: Store,
        answer: Callable[[Attempt], Awaitable[None]],
        on_end: Callable[[Attempt], None],
    ) -> None:
        async def job(context: dict[Any, Any], turn: str) -> None:
            await answer(self._attempts[turn])

        super().__init__(
            [func(job, name="answer")],  # type: ignore[arg-type]
            queue_name=store.link.key("jobs"),
            redis_pool=cast(ArqRedis, ShardsForArq(store.shards)),
            handle_signals=False,
            job_deserializer=orjson.loads,
            keep_result=0,
            # A turn has its own deadline, and counts its own tries. Under any timeout of arq's, a
            # second cancellation would leave the job running on Python 3.11.
            job_timeout=None,  # type: ignore[arg-type]
            max_tries=10**6,
        )
        self._store, self._on_end = store, on_end
        self._attempts: dict[str, Attempt] = {}

    async def start(self, attempt: Attempt) -> None:
        job_id = f"{self._store.shards[attempt.shard].key.prefix}:{attempt.turn}"
        if superseded := self.tasks.get(job_id):
            await cancel(superseded)
        self._attempts[attempt.turn] = attempt
        self.tasks[job_id] = task = asyncio.create_task(self._run(job_id, attempt))
        # A task that is cancelled before it has begun would never reach a `finally`.
        task.add_done_callback(lambda _: self._forget(job_id, attempt))

    def _forget(self, job_id: str, attempt: Attempt) -> None:
        if self._attempts.get(attempt.turn) is attempt:
            del self.tasks[job_id], self._attempts[attempt.turn]
        self._on_end(attempt)

    async def _run(self, job_id: str, attempt: Attempt) -> None:
        try:
            await self.run_job(job_id, int(clock.now() * 1000))
        except Exception as error:
            log.warning("could not load turn %s, which will be due again: %s", attempt.turn, error)

    async def finish_job(self, *arguments: Any, **keywords: Any) -> None:
        """A job that ended without a final is due again when its lease lapses."""

    async def finish_failed_job(self, job_id: str, result_data: bytes | None) -> None:
        """The job's key was gone: its turn was forgotten, or the next claim writes it afresh."""
        await self._store.turns.drop_job_counter(job_id.rpartition(":")[2])

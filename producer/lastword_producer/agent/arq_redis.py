"""Gives arq the store's links in place of a Redis client of its own.

arq loads a job in a transaction, which a full Redis refuses and an outage fails. Either would
cost the turn a try. Through a link it runs as a script, and waits for Redis like all else.
"""

from dataclasses import dataclass
from typing import Any

from redis.asyncio import ConnectionPool
from redis.asyncio.client import Pipeline

from lastword_shared.store.outage import patiently
from lastword_shared.store.shards import Shards


class _Transaction(Pipeline):
    """Collects commands as any pipeline does, and never takes a connection from its pool."""

    def __init__(self, shards: Shards) -> None:
        super().__init__(ConnectionPool(), {}, transaction=True, shard_hint=None)
        self._shards = shards

    async def execute(self, raise_on_error: bool = True) -> list[Any]:
        commands = [[str(word) for word in words] for words, _ in self.command_stack]
        return await patiently(lambda: self._transact(commands))

    async def _transact(self, commands: list[list[str]]) -> list[Any]:
        link = await self._shards.of_turn(commands[0][1].rpartition(":")[2])  # It is a job's key.
        return list(await link.script("transact", commands=commands))


@dataclass(frozen=True)
class ShardsForArq:
    shards: Shards

    def pipeline(self, transaction: bool) -> Pipeline:
        return _Transaction(self.shards)

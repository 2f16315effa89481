"""Gives arq the store's link in place of a Redis client of its own.

arq loads a job in a transaction, which a full Redis refuses and an outage fails. Either would
cost the turn a try. Through the link it runs as a script, and waits for Redis like all else.
"""

from dataclasses import dataclass
from typing import Any

from redis.asyncio import ConnectionPool
from redis.asyncio.client import Pipeline

from lastword_shared.store.link import Link
from lastword_shared.store.outage import patiently


class _Transaction(Pipeline):
    """Collects commands as any pipeline does, and never takes a connection from its pool."""

    def __init__(self, link: Link) -> None:
        super().__init__(ConnectionPool(), {}, transaction=True, shard_hint=None)
        self._link = link

    async def execute(self, raise_on_error: bool = True) -> list[Any]:
        commands = [[str(word) for word in words] for words, _ in self.command_stack]
        return list(await patiently(lambda: self._link.script("transact", commands=commands)))


@dataclass(frozen=True)
class LinkForArq:
    link: Link

    def pipeline(self, transaction: bool) -> Pipeline:
        return _Transaction(self.link)

"""Commands that are issued while one batch is on the wire share the next round trip."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from lastword_shared.errors import Unavailable
from lastword_shared.runtime.role import cancel
from lastword_shared.store.connections import Command
from lastword_shared.store.outage import Closed

BATCH_COMMANDS = 200


class Batcher:
    def __init__(self, round_trip: Callable[[Sequence[Command]], Awaitable[list[Any]]]) -> None:
        self._round_trip = round_trip
        self._queue: list[tuple[Command, asyncio.Future[Any]]] = []
        self._sender: asyncio.Task[None] | None = None

    def submit(self, command: Command) -> Awaitable[Any]:
        reply: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._queue.append((command, reply))
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._send())
        return reply

    async def close(self) -> None:
        if self._sender:
            await cancel(self._sender)
        self._fail_all(Closed())

    def _fail_all(self, error: Exception) -> None:
        for _, reply in self._queue:
            _resolve(reply, error)
        self._queue.clear()

    async def _send(self) -> None:
        while batch := self._queue[:BATCH_COMMANDS]:
            if wanted := [(command, reply) for command, reply in batch if not reply.done()]:
                results = await self._round_trip([command for command, _ in wanted])
                for (_, reply), result in zip(wanted, results, strict=True):
                    _resolve(reply, result)
                if all(type(result) is Unavailable for result in results):
                    # What waited behind this batch was decided before the outage, such as a claim
                    # that takes lapsed leases for lost.
                    self._fail_all(results[0])
            del self._queue[: len(batch)]  # Only now, so that `close` finds what is in flight.


def _resolve(reply: "asyncio.Future[Any]", result: Any) -> None:
    if reply.done():
        return
    if isinstance(result, Exception):
        reply.set_exception(result)
    else:
        reply.set_result(result)

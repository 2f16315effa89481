"""The connections to the primary, and one round trip on one of them."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from redis import exceptions
from redis.asyncio.connection import AbstractConnection, ConnectionPool

from lastword_shared.errors import InvalidInput
from lastword_shared.store.exchange import Command as Command
from lastword_shared.store.exchange import exchange
from lastword_shared.store.outage import Closed, Outages, noticing_resets
from lastword_shared.store.primary import Primary

FRESH_SECONDS = 0.1
"""A connection that was in use this recently is spared redis-py's slower check."""


class Connections:
    """Keeps idle connections for reuse, for as long as they can be trusted.

    What breaks one connection has usually broken them all, and a silent one takes a whole timeout
    to find out. So the first failure retires them all, and so does a move of the primary.
    """

    def __init__(self, primary: Primary, outages: Outages) -> None:
        self._primary, self._outages = primary, outages
        self._server: ConnectionPool | None = None
        self._trusted: set[AbstractConnection] = set()
        self._idle: dict[AbstractConnection, float] = {}
        """Each has the time at which it was last used."""
        self._borrowed: set[AbstractConnection] = set()
        self._loop: asyncio.AbstractEventLoop | None = None
        self.closed = False

    @property
    def on_another_loop(self) -> bool:
        return self._loop not in (None, asyncio.get_running_loop())

    def check_usable(self) -> None:
        if self.closed:
            raise Closed
        if self.on_another_loop:
            raise InvalidInput(
                "this client belongs to the event loop that first used it: "
                "call lastword.connect() once in each asyncio.run() and in each thread"
            )
        self._loop = asyncio.get_running_loop()

    async def round_trip(self, commands: Sequence[Command]) -> list[Any]:
        """Returns each command's reply, or the error to raise for it."""
        try:
            replies = await self._exchange(commands)
            self._outages.note_answer()
        except Exception as error:
            replies = [Closed() if self.closed else error] * len(commands)
        return [self._outages.translate(r) if isinstance(r, Exception) else r for r in replies]

    @asynccontextmanager
    async def borrow(self) -> AsyncIterator[AbstractConnection]:
        """Write to it through exchange.py, since its `send_command` can drop a cancellation."""
        self.check_usable()
        server = await self._primary.locate()
        if server is not self._server:
            self._server = server
            await self._retire_all()
        connection, used_at = self._idle.popitem() if self._idle else (server.make_connection(), 0)  # type: ignore[no-untyped-call]
        self._trusted.add(connection)
        self._borrowed.add(connection)
        try:
            with noticing_resets():
                if not _is_open(connection) or time.monotonic() > used_at + FRESH_SECONDS:
                    await _ensure_open(server, connection)
                yield connection
        except BaseException as error:
            if isinstance(error, Exception) and connection in self._trusted:
                await self._retire_all()
            self._trusted.discard(connection)
            raise
        finally:
            self._borrowed.remove(connection)
            if connection in self._trusted and not self.closed:
                self._idle[connection] = time.monotonic()
            else:
                await connection.disconnect(nowait=True)

    def refuse_more(self) -> None:
        self.closed = True

    async def close(self) -> None:
        for connection in (*self._idle, *self._borrowed):
            with suppress(exceptions.TimeoutError):
                await connection.disconnect()
        await self._primary.close()

    async def _exchange(self, commands: Sequence[Command]) -> list[Any]:
        async with self.borrow() as connection:
            replies = await exchange(connection, commands)
            if any("read only replica" in str(r) for r in replies if isinstance(r, Exception)):
                await self._retire_all()  # The primary's name may lead elsewhere by now.
        return replies

    async def _retire_all(self) -> None:
        idle, self._idle, self._trusted = self._idle, {}, set()
        for connection in idle:
            await connection.disconnect(nowait=True)


async def _ensure_open(server: ConnectionPool, connection: AbstractConnection) -> None:
    # redis-py logs in under asyncio.wait_for, which on Python 3.11 drops a cancellation that
    # comes as the write ends. A loop that listens would then go on, and hold up its worker's stop.
    task = asyncio.current_task()
    cancellations = task.cancelling() if task else 0

    def raise_if_cancelled() -> None:
        if task and task.cancelling() > cancellations:
            raise asyncio.CancelledError

    try:
        await server.ensure_connection(connection)
    except Exception:
        raise_if_cancelled()
        raise
    raise_if_cancelled()


def _is_open(connection: AbstractConnection) -> bool:
    reader, writer = connection._reader, connection._writer
    return bool(reader and writer and not writer.is_closing() and not reader.at_eof())

"""The connection that the store's parts share: scripts, batching and outages."""

import asyncio
import logging
import math
import os
import secrets
import socket
import time
from collections.abc import Awaitable, Sequence
from typing import Any

import orjson
from redis import exceptions

from lastword_shared.errors import SettingsError, Unavailable
from lastword_shared.store.connect import connect
from lastword_shared.store.keys import Keys
from lastword_shared.store.scripts import LEASE_SECONDS as LEASE_SECONDS
from lastword_shared.store.scripts import compile_script
from lastword_shared.store.scripts import ms as ms

log = logging.getLogger(__name__)

RENEW_SECONDS = 1

_AWAY = (exceptions.ConnectionError, exceptions.TimeoutError, OSError)
_CANNOT_WRITE = (
    "OOM ",
    "maxmemory",
    "read only replica",
    "MISCONF",
    "NOREPLICAS",
    "MASTERDOWN",
    "BUSY ",
    "UNBLOCKED",
)
_BATCH = 200
_BULKY_BYTES = 200_000


class Link:
    def __init__(self, url: str, prefix: str, retention_seconds: float) -> None:
        self.redis = connect(url)
        self.key = Keys(prefix)
        self.worker = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
        self._retention_seconds = retention_seconds
        self._queue: list[tuple[Sequence[Any], asyncio.Future[Any]]] = []
        self._sender: asyncio.Task[None] | None = None
        self._heard_at: float | None = None
        self._shaken_at = -math.inf
        self._away = False

    @property
    def steady(self) -> bool:
        """False for one lease after an outage or a pause, when others have yet to renew."""
        now = time.monotonic()
        if self._heard_at is not None and now - self._heard_at > LEASE_SECONDS * 0.7:
            self._shaken_at = now
        return now - self._shaken_at > LEASE_SECONDS

    async def script(
        self, name: str, /, *extra: str, alone: bool = False, **arguments: object
    ) -> Any:
        """Runs lua/<name>.lua, which gets the arguments that are not None as `args`.

        With `alone` it gets a connection of its own, as it should if its reply may be large.
        """
        sha, source = compile_script(name, self.key, self._retention_seconds)
        given = orjson.dumps({key: value for key, value in arguments.items() if value is not None})
        is_bulky = alone or len(given) + sum(map(len, extra)) > _BULKY_BYTES
        send = self.command_alone if is_bulky else self.command
        try:
            return await send("EVALSHA", sha, 0, given, *extra)
        except exceptions.NoScriptError:
            return await send("EVAL", source, 0, given, *extra)

    def command(self, *words: Any) -> Awaitable[Any]:
        """Commands that are issued while one batch is on the wire share the next round trip."""
        reply: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._queue.append((words, reply))
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._send())
        return reply

    async def command_alone(self, *words: Any) -> Any:
        """Runs a command on a connection of its own, so that it holds up no lease's renewal: one
        that blocks for a second or so, or that moves a file."""
        try:
            (result,) = await self._round_trip([words])
        except (exceptions.RedisError, OSError) as error:
            result = error
        if isinstance(result, Exception):
            raise self._classify(result)
        return result

    async def check_login(self) -> None:
        """Raises for a wrong password, which waiting will not cure, and not for an outage."""
        try:
            await self._round_trip([("EXISTS", self.key("due"))])
        except exceptions.AuthenticationError:
            raise SettingsError("Redis refuses the login in LASTWORD_REDIS_URL") from None
        except (exceptions.RedisError, OSError) as error:
            self._classify(error)

    async def close(self) -> None:
        if self._sender:
            self._sender.cancel()
            await asyncio.wait([self._sender])
        await self.redis.aclose(close_connection_pool=True)
        if sentinel := getattr(self.redis.connection_pool, "sentinel_manager", None):
            await asyncio.gather(*(client.aclose() for client in sentinel.sentinels))

    async def _send(self) -> None:
        while self._queue:
            batch, self._queue = self._queue[:_BATCH], self._queue[_BATCH:]
            batch = [(words, reply) for words, reply in batch if not reply.done()]
            results: list[Any]
            try:
                results = await self._round_trip([words for words, _ in batch])
            except Exception as error:
                results = [error] * len(batch)
            for (_, reply), result in zip(batch, results, strict=True):
                if reply.done():
                    continue
                if isinstance(result, Exception):
                    reply.set_exception(self._classify(result))
                else:
                    reply.set_result(result)

    async def _round_trip(self, commands: list[Sequence[Any]]) -> list[Any]:
        # redis-py writes under asyncio.wait_for, which on Python 3.11 drops a cancellation that
        # comes as the write ends. A loop that listens would then go on, and its worker never stop.
        task = asyncio.current_task()
        cancellations = task.cancelling() if task else 0
        try:
            return await self._exchange(commands)
        finally:
            if task and task.cancelling() > cancellations:
                raise asyncio.CancelledError

    async def _exchange(self, commands: list[Sequence[Any]]) -> list[Any]:
        # Not redis-py's pipeline: it quotes a failed command, message text and all, in its error.
        pool = self.redis.connection_pool
        connection = await pool.get_connection()
        results = []
        try:
            await connection.send_packed_command(connection.pack_commands(commands))
            for _ in commands:
                try:
                    results.append(await connection.read_response())
                except exceptions.ResponseError as error:
                    results.append(error)
            if any("read only replica" in str(r) for r in results if isinstance(r, Exception)):
                await pool.disconnect(inuse_connections=False)  # the primary is elsewhere now
                await connection.disconnect()
        except BaseException:
            await connection.disconnect(nowait=True)
            raise
        finally:
            await pool.release(connection)
        if self.steady and self._away:
            self._away = False
            log.info("Redis is back")
        self._heard_at = time.monotonic()
        return results

    def _classify(self, error: Exception) -> Exception:
        if not (isinstance(error, _AWAY) or any(sign in str(error) for sign in _CANNOT_WRITE)):
            return error
        self._shaken_at = time.monotonic()
        if not self._away:
            self._away = True
            log.warning("Redis is unavailable: %s", error)
        return Unavailable(f"Redis is unavailable: {error}")


def as_dict(flat: Sequence[str] | None) -> dict[str, str]:
    """A reply of alternating names and values."""
    return dict(zip(flat[::2], flat[1::2], strict=True)) if flat else {}

"""One primary of Redis under one prefix, as the store's parts use it."""

import os
import secrets
import socket
from collections.abc import Awaitable, Sequence
from typing import Any

import orjson
from redis import exceptions

from lastword_shared.errors import SettingsError, Unavailable
from lastword_shared.store.batching import Batcher
from lastword_shared.store.connect import primary_at
from lastword_shared.store.connections import Connections
from lastword_shared.store.info import Info
from lastword_shared.store.keys import Keys
from lastword_shared.store.memory import Memory
from lastword_shared.store.outage import Full, Outages
from lastword_shared.store.replicas import Replicas
from lastword_shared.store.scripts import LEASE_SECONDS as LEASE_SECONDS
from lastword_shared.store.scripts import compile_script
from lastword_shared.store.scripts import ms as ms

RENEW_SECONDS = 1

_BULKY_BYTES = 200_000


class Link:
    def __init__(self, url: str, prefix: str, retention_seconds: float) -> None:
        self.key = Keys(prefix)
        self.worker = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
        self._retention_seconds = retention_seconds
        self._outages = Outages(LEASE_SECONDS)
        primary = primary_at(url)
        self.connections = Connections(primary, self._outages)
        self._batcher = Batcher(self.connections.round_trip)
        self.info = Info(self.command, self.key)
        self.memory = Memory(self.info)
        self.replicas = Replicas(primary, self.connections, self.info, self.key("marker"))

    @property
    def steady(self) -> bool:
        """Whether a lapsed lease means that its owner is gone, and not that Redis was."""
        return not self._outages.in_grace

    async def admit(self, name: str, /, *extra: str, **arguments: Any) -> Any:
        """Runs a script that takes on new work, and returns once that would survive a failover.

        Raises `Full` while the room that is left is needed for the work already taken on.
        """
        async with self.replicas.confirming():
            await self.memory.check_room()
            return await self.script(name, *extra, past_limit=False, **arguments)

    async def script(
        self,
        name: str,
        /,
        *extra: str,
        alone: bool = False,
        past_limit: bool = True,
        **arguments: object,
    ) -> Any:
        """Runs lua/<name>.lua, which gets the arguments that are not None as `args`.

        With `alone` it gets a connection of its own, as it should if its reply may be large.
        With `past_limit` it runs even at Redis's `maxmemory`, so that accepted work can end.
        """
        sha, source = compile_script(name, self.key, self._retention_seconds)
        given = orjson.dumps({key: value for key, value in arguments.items() if value is not None})
        is_bulky = alone or len(given) + sum(map(len, extra)) > _BULKY_BYTES
        send = self.command_alone if is_bulky else self.command
        try:
            try:
                return await send("EVALSHA", sha, 0, given, *extra)
            except exceptions.NoScriptError:
                return await send("EVAL", source, 0, given, *extra)
        except Full:
            if not past_limit:
                raise
        # Redis refuses a script for memory only at its first write, and never if that is a DEL.
        source = f"redis.call('DEL', '{self.key('nothing')}') {source}"
        return await send("EVAL", source, 0, given, *extra)

    def command(self, *words: Any) -> Awaitable[Any]:
        """Runs a command in the next batch."""
        self.connections.check_usable()
        return self._batcher.submit(words)

    async def command_alone(self, *words: Any) -> Any:
        """Runs a command on a connection of its own, so that it holds up no lease's renewal. This
        is for one that blocks for a second or so, or that moves a file."""
        (reply,) = await self.connections.round_trip([words])
        if isinstance(reply, Exception):
            raise reply
        return reply

    async def check_login(self) -> None:
        """Raises for a wrong password, which waiting will not cure, and not for an outage."""
        try:
            async with self.connections.borrow() as connection:
                await connection.send_command("EXISTS", self.key("nothing"))
                await connection.read_response()
        except exceptions.AuthenticationError:
            raise SettingsError("Redis refuses the login in LASTWORD_REDIS_URL") from None
        except (exceptions.RedisError, OSError, Unavailable) as error:
            self._outages.translate(error)

    async def close(self) -> None:
        """Whatever is in flight raises `Unavailable`, and so does any later use."""
        self.connections.refuse_more()
        for part in (self._batcher, self.memory.measurement, self.replicas, self.connections):
            await part.close()


def as_dict(flat: Sequence[str] | None) -> dict[str, str]:
    """A reply of alternating names and values."""
    return dict(zip(flat[::2], flat[1::2], strict=True)) if flat else {}

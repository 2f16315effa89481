"""One shard, as the store's parts use it: its keys, its scripts and the way to its primary."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from types import SimpleNamespace
from typing import Any

import orjson
from redis import exceptions

from lastword_shared.errors import Unavailable
from .keys import Keys
from .outage import Full
from .scripts import compile_script
from .server import Route, Server

RENEW_SECONDS = 1

Ring = tuple[str, str]
"""A bell's key after the prefix, and the message for it."""

_BULKY_BYTES = 200_000


class Link:
    def __init__(
        self,
        route: Route,
        key: Keys,
        worker: str,
        retention_seconds: float,
        ring: Callable[["Link", Sequence[Ring]], None],
        check_count: Callable[["Link"], Awaitable[None]],
    ) -> None:
        self.key, self.worker, self._check_count = key, worker, check_count
        self.shard = key.shard or 0
        self.is_role = False
        """Whether this process is one of the fleet's roles, whose settings are the fleet's."""
        self._route, self._retention_seconds, self._ring = route, retention_seconds, ring
        # While a slot migrates, a Cluster refuses a script that declares a key which it lacks. A
        # script that declared no key, or one that exists, would start and then fail halfway.
        self._declared = (0,) if key.shard is None else (1, key("nothing"))

    @property
    def server(self) -> Server:
        return self._route.server

    @property
    def is_away(self) -> bool:
        """Whether its primary has just refused it, as it does while the shard's slot migrates."""
        return self._route.is_away

    @property
    def steady(self) -> bool:
        """Whether a lapsed lease means that its owner is gone, and not that Redis was."""
        return not self.server.outages.in_grace

    async def locate(self) -> Server:
        return await self._route.locate()

    async def check_room(self) -> None:
        """Raises `Full` while the room that is left is needed for the work already taken on."""
        server = await self.locate()
        try:
            await server.memory.check_room()
        except Unavailable:
            if await self._holder() is server:
                raise
            await self.server.memory.check_room()

    @asynccontextmanager
    async def confirming(self) -> AsyncIterator[None]:
        """Ends once what the block wrote would survive a failover, or no replica can confirm it.

        Raises `Unavailable` if a failover may have lost it. The caller then writes it again.
        """
        server = await self.locate()
        async with server.replicas.confirming():
            yield
            if self.server is not server:
                raise Unavailable("Redis is unavailable: a shard has moved")

    async def admit(self, name: str, /, *extra: str, **arguments: Any) -> Any:
        """Runs a script that takes on new work, with `check_room` and `confirming`."""
        await self._check_count(self)
        await self.check_room()
        server = self.server
        try:
            async with self.confirming():
                return await self.script(name, *extra, past_limit=False, **arguments)
        except Unavailable:
            if self.server is server:
                raise
        return await self.admit(name, *extra, **arguments)

    async def script(
        self,
        name: str,
        /,
        *extra: str,
        alone: bool = False,
        past_limit: bool = True,
        **arguments: object,
    ) -> Any:
        """Runs <name>.lua, which gets the arguments that are not None as `args`.

        With `alone` it gets a connection of its own, as it should if its reply may be large.
        With `past_limit` it runs even at Redis's `maxmemory`, so that accepted work can end.
        """
        given = orjson.dumps({key: value for key, value in arguments.items() if value is not None})
        is_bulky = alone or len(given) + sum(map(len, extra)) > _BULKY_BYTES
        send = self.command_alone if is_bulky else self.command
        reply = await self._evaluate(send, name, (*self._declared, given, *extra), past_limit)
        if self.key.shard is None:
            return reply
        reply, rings = reply
        if rings:
            self._ring(self, [(bell, message) for bell, message in rings])
        return reply

    def command(self, *words: Any) -> Awaitable[Any]:
        """Runs a command in the next batch."""
        return self._route.send(words, False)

    async def command_alone(self, *words: Any) -> Any:
        """Runs a command on a connection of its own, so that it holds up no lease's renewal. This
        is for one that blocks for a second or so, or that moves a file."""
        return await self._route.send(words, True)

    async def scan(self, pattern: str) -> AsyncIterator[list[str]]:
        """Yields the matching keys of this shard's primary, a page at a time."""
        server, cursor = await self._holder(), 0
        while True:
            cursor, keys = await server.command("SCAN", cursor, "MATCH", pattern, "COUNT", 1000)
            yield keys
            if not int(cursor):
                break
        if await self._holder() is not server:
            raise Unavailable("Redis is unavailable: a shard has moved")

    async def scan_names(self, kind: str, pattern: str = "*") -> list[str]:
        """The matching names for which a key of this kind exists. No name has a wildcard in it."""
        head, _, tail = self.key(kind, "*").partition("*")
        keys = {key async for page in self.scan(head + pattern + tail) for key in page}
        return sorted(key.removeprefix(head).removesuffix(tail) for key in keys)

    async def _holder(self) -> Server:
        """A command that names no key is never redirected, so this asks where the shard is now."""
        if self.key.shard is not None:
            await self.command("EXISTS", self.key("nothing"))
        return self.server

    async def _evaluate(
        self, send: Callable[..., Awaitable[Any]], name: str, words: Sequence[Any], past_limit: bool
    ) -> Any:
        sha, source = compile_script(name, self.key, self._retention_seconds, self.is_role)
        try:
            try:
                return await send("EVALSHA", sha, *words)
            except exceptions.NoScriptError:
                return await send("EVAL", source, *words)
        except Full:
            if not past_limit:
                raise
        # Redis refuses a script for memory only at its first write, and never if that is a DEL.
        return await send("EVAL", f"redis.call('DEL', '{self.key('nothing')}') {source}", *words)


async def in_steps(script: Callable[..., Awaitable[Any]]) -> Any:
    """Runs a script until it gives its verdict. One that has more to do than one step may take
    returns a list, and gets the item in that, if there is one, as `so_far`."""
    reply = await script()
    while isinstance(reply, list):
        reply = await script(so_far=next(iter(reply), None))
    return reply


def as_dict(flat: Sequence[str] | None) -> dict[str, str]:
    """A reply of alternating names and values."""
    return dict(zip(flat[::2], flat[1::2], strict=True)) if flat else {}


def named(reply: Sequence[Any]) -> SimpleNamespace:
    """Reads what a script built with the prelude's `named`. A false is None, and a true is 1."""
    return SimpleNamespace(**dict(zip(reply[::2], reply[1::2], strict=True)))

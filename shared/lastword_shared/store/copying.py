"""Copies one key between two links, which may lead to different kinds and versions of Redis."""

import asyncio
from collections.abc import AsyncIterator, Sequence

from lastword_shared.store.connections import Command
from lastword_shared.store.link import Link, as_dict

PAGE = 100
SCRIPT_BYTES = 250_000


async def copy_key(source: Link, key: str, target: Link, new_key: str) -> None:
    """It replaces whatever an earlier attempt wrote, and keeps the key's expiry.

    A stream's group is left behind. The chat's next owner makes it anew, and passes over the
    entries of the turns that are settled.
    """
    if not (found := await source.script("describe_key", key=key)):
        return
    kind, milliseconds_left = found
    commands: list[Command] = [("DEL", new_key)]
    size = 0
    async for verb, *words in _contents(source, key, kind):
        commands.append((verb, new_key, *words))
        if (size := size + 500 + sum(map(len, words))) > SCRIPT_BYTES:
            await target.script("transact", commands=commands)
            commands, size = [], 0
    if milliseconds_left >= 0:
        commands.append(("PEXPIRE", new_key, str(milliseconds_left)))
    await target.script("transact", commands=commands)


async def read_members(link: Link, key: str) -> AsyncIterator[list[tuple[str, str]]]:
    """Yields a sorted set's members with their scores, a page at a time."""
    start = 0
    while flat := await link.command("ZRANGE", key, start, start + PAGE - 1, "WITHSCORES"):
        yield list(as_dict(flat).items())
        start += PAGE


async def _contents(link: Link, key: str, kind: str) -> AsyncIterator[Sequence[str]]:
    """Yields the commands that rebuild a key, each without the key itself."""
    match kind:
        case "string":
            if (value := await link.command("GET", key)) is not None:
                yield "SET", value
        case "hash":
            for name, value in as_dict(await link.command("HGETALL", key)).items():
                yield "HSET", name, value
        case "list":
            places = range(await link.command("LLEN", key))
            for value in await asyncio.gather(*(link.command("LINDEX", key, n) for n in places)):
                if value is not None:
                    yield "RPUSH", value
        case "zset":
            async for page in read_members(link, key):
                for member, score in page:
                    yield "ZADD", score, member
        case "stream":
            after = "-"
            while entries := await link.command("XRANGE", key, after, "+", "COUNT", PAGE):
                for entry_id, fields in entries:
                    yield "XADD", entry_id, *fields
                after = f"({entries[-1][0]}"

"""Moves a stopped deployment onto shards, or onto another number of them.

A key's group in keys.py says where it goes, and a key that is in no group stops the move before it
begins. No name inside a key changes, so turns keep their ids and keys of idempotency still count.
"""

import asyncio
import re
import secrets
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field

from lastword_shared.errors import InvalidInput
from . import keys
from .link import Link, as_dict
from .shards import Move, Shards
from .sockets import Command

PAGE = 100
SCRIPT_BYTES = 250_000


async def copy_key(source: Link, key: str, target: Link, new_key: str) -> None:
    """It replaces whatever an earlier attempt wrote, and keeps the key's expiry.

    A stream's group is left behind. The chat's next owner makes it anew, and passes over the
    entries of the turns that are settled.
    """
    kind, milliseconds_left = await asyncio.gather(
        source.command("TYPE", key), source.command("PTTL", key)
    )
    if milliseconds_left == -2:
        return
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
            for value in await link.command("LRANGE", key, 0, -1):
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


KEYS_AT_ONCE = 20

_LISTS = keys.LISTS_OF_CHATS | keys.LISTS_OF_TURNS


@dataclass(frozen=True, slots=True)
class _Key:
    link: Link
    kind: str
    name: str

    @property
    def text(self) -> str:
        return self.link.key(self.kind, self.name)


@dataclass
class Resharding:
    source: Shards
    target: Shards
    is_in_place: bool
    """In one Redis, each key is deleted once it is copied. Another Redis is only read."""
    moved: Counter[str] = field(default_factory=Counter)
    """It counts the keys of each kind."""

    async def run(self) -> None:
        """No role starts until it has ended. After an interruption, run it again."""
        found = [key for link in self.source for key in await _list_keys(link)]
        await self.target.layout.write(Move(self.source.count, self.target.count, self.is_in_place))
        # Turns and requests go last, because they name the chat that their other keys follow.
        last = {"turn": 1, "request": 2}
        for order in range(3):
            stage = [key for key in found if last.get(key.kind, 0) == order]
            for start in range(0, len(stage), KEYS_AT_ONCE):
                await self._move(stage[start : start + KEYS_AT_ONCE])
        await self.target.layout.write(self.target.count)

    async def _move(self, some: list[_Key]) -> None:
        async with AsyncExitStack() as stack:
            for link in await self.target.locate_primaries():
                await link.check_room()
                await stack.enter_async_context(link.confirming())
            await asyncio.gather(*map(self._copy, some))
        if self.is_in_place:
            await asyncio.gather(*(key.link.command("DEL", key.text) for key in some))

    async def _copy(self, key: _Key) -> None:
        if key.kind in _LISTS:
            await self._deal_out(key)
        elif places := await self._places(key):
            for link in places:
                await copy_key(key.link, key.text, link, link.key(key.kind, key.name))
        else:
            return
        self.moved[key.kind] += 1

    async def _places(self, key: _Key) -> list[Link]:
        if key.kind in keys.OF_A_TURN:
            return list(filter(None, [await self._place_of_turn(key.link, key.name)]))
        if key.kind in keys.OF_THE_FLEET:
            return [self.target.home]
        if key.kind in keys.OF_AN_ACCOUNT:
            return [self.target.of_account(key.name.partition(":")[0])]
        if key.kind in keys.IN_EVERY_SHARD and ":" not in key.name:
            return list(self.target)
        is_left = key.kind in keys.FLEETING or key.kind in keys.OF_THE_JOURNAL
        return [] if is_left else [self.target.of_chat(key.name)]

    async def _place_of_turn(self, source: Link, turn: str) -> Link | None:
        """A turn that has expired, or was never made, has none."""
        chat = await source.command("HGET", source.key("turn", turn), "chat")
        chat = chat or await source.command("HGET", source.key("request", turn), "chat")
        return self.target.of_chat(chat) if chat else None

    async def _deal_out(self, key: _Key) -> None:
        async for page in read_members(key.link, key.text):
            await asyncio.gather(*(self._deal(key, member, score) for member, score in page))

    async def _deal(self, key: _Key, member: str, score: str) -> None:
        name = member.removeprefix(f"{key.link.key.prefix}:") if key.kind == "jobs" else member
        if key.kind == "person_index":
            chat = name.rpartition("\t")[2]
            link = self.target.of_chat(chat) if chat else None
        elif key.kind in keys.LISTS_OF_CHATS:
            link = self.target.of_chat(name.partition("\t")[0])
        else:
            link = await self._place_of_turn(key.link, name.partition("-")[0])
        if link:
            member = f"{link.key.prefix}:{name}" if key.kind == "jobs" else member
            await link.script("transact", commands=[("ZADD", link.key(key.kind), score, member)])


async def is_same_redis(target: Shards, other: Shards) -> bool:
    """One Redis can have many URLs, so this writes to the target and looks in the other."""
    key, token = target.home.key("marker"), secrets.token_hex(8)
    await target.home.command("SET", key, token, "PX", 10_000)
    return bool(await other.home.command("GET", key) == token)


async def list_some_turns(shards: Shards) -> list[str]:
    """It is empty only if there are none."""
    for link in shards:
        async for page in link.scan(link.key("turn", "*")):
            if turns := [key.removeprefix(link.key("turn")).partition(":")[0] for key in page]:
                return turns[:KEYS_AT_ONCE]
    return []


async def has_any_turn(shards: Shards, turns: list[str]) -> bool:
    found = await shards.ask_all(
        lambda link: link.command("EXISTS", *(link.key("turn", turn) for turn in turns))
    )
    return any(found)


async def _list_keys(link: Link) -> list[_Key]:
    """Raises for a key that the table does not know, since it would be left behind."""
    # The longest pattern is tried first, or a turn's files would pass for a turn.
    patterns = {
        kind: re.compile(re.escape(link.key(kind, "*")).replace(r"\*", "(.+)") + "()")
        for kind in sorted(keys.NAMES, key=lambda kind: -len(keys.NAMES[kind]))
    }
    found, own = {}, f"{link.key.prefix}:"
    for start in (own, link.key("job"), link.key("job_tries")):
        async for page in link.scan(f"{start}[^{{]*"):  # Those of shards go on with a hash tag.
            for text in page:
                matches = ((kind, pattern.fullmatch(text)) for kind, pattern in patterns.items())
                found[text] = next((_Key(link, kind, m[1]) for kind, m in matches if m), None)
    if unknown := [text for text, key in found.items() if key is None]:
        raise InvalidInput(
            f"nothing was moved, since this version does not know where {unknown[0][:200]!r} "
            f"belongs ({len(unknown)} such keys in all): upgrade lastword, or delete them"
        )
    return [key for key in found.values() if key and key.kind != "shards"]

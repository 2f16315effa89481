"""Pages of a list, whether its rows are in memory or in a sorted set of each shard.

A cursor holds the position of a page's last row, and no offset. So the next page begins in the
right place whatever has come or gone meanwhile, and a cursor tells only of a row that was shown.
"""

import asyncio
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, compress
from typing import Generic, NamedTuple, Self, TypeVar

import orjson

from lastword_shared.errors import InvalidInput
from lastword_shared.redis.keys import LISTS_OF_CHATS
from lastword_shared.redis.link import Link, as_dict, named
from lastword_shared.redis.shards import Shards

T = TypeVar("T")
Check = Callable[[str], Awaitable[bool]]

BATCH = 500
"""One script looks at this many members."""
CHECKED_AT_ONCE = 50


class Position(NamedTuple):
    """Where a row stands in its list. The id is unique there, and orders rows of one score."""

    score: float
    id: str

    def as_cursor(self, name: str) -> str:
        """`name` is the list's, so that no other list takes this cursor."""
        return urlsafe_b64encode(orjson.dumps([name, *self])).decode().rstrip("=")

    @classmethod
    def read(cls, cursor: str | None, name: str) -> Self | None:
        """Returns None for the start of the list."""
        if not (cursor := (cursor or "").strip()):
            return None
        try:
            fields = orjson.loads(urlsafe_b64decode(f"{cursor}=="))
        except ValueError:
            fields = None
        match fields:
            case [str(of), int(score) | float(score), str(row)] if of == name:
                return cls(float(score), row)
        raise InvalidInput("after is no cursor of this list: give the `next` of the page before")


@dataclass(frozen=True, slots=True)
class Listing(Generic[T]):
    """One page of a list."""

    rows: list[T]
    next: str | None
    """The cursor of the next page, if there are more rows."""


@dataclass(frozen=True, slots=True)
class ListQuery:
    """Which page of a list is wanted, and whose rows it may have."""

    limit: int
    after: str | None = None
    accounts: Collection[str] | None = None
    """None stands for all."""

    def cut(
        self,
        name: str,
        rows: Iterable[T],
        position: Callable[[T], Position],
        is_descending: bool = False,
    ) -> Listing[T]:
        """Sorts the rows, and returns the page. They must be of the query's accounts already."""
        after = Position.read(self.after, name)
        rest = [row for row in rows if _is_past(position(row), after, is_descending)]
        page = sorted(rest, key=position, reverse=is_descending)[: self.limit]
        return Listing(page, position(page[-1]).as_cursor(name) if len(rest) > len(page) else None)


def _is_past(position: Position, after: Position | None, is_descending: bool) -> bool:
    return after is None or (position < after if is_descending else position > after)


@dataclass(frozen=True)
class SortedList:
    """A sorted set that each shard has, or one of a chat. `kind` is its name in redis/keys.py.

    Its members are chats, or else turns, their jobs or their prompts. Those whose turn has expired
    are left out.
    """

    shards: Shards
    kind: str
    chat: str | None = None
    is_descending: bool = False
    sender: str | None = None
    """With this, it has only the turns that this person asked."""
    away: Collection[Link] = ()
    """It goes without these shards. If any other is away, it raises."""

    async def page(self, query: ListQuery, keep: Check | None = None) -> Listing[str]:
        """A page of its members. It is full even if `keep` turns some down."""
        after = Position.read(query.after, self.kind)
        found = await self._ask(
            lambda link: self.read_first(link, query.limit + 1, query.accounts, after, keep)
        )
        page = query.cut(self.kind, found, lambda position: position, self.is_descending)
        return Listing([position.id for position in page.rows], page.next)

    async def read_first(
        self,
        link: Link,
        count: int,
        accounts: Collection[str] | None = None,
        after: Position | None = None,
        keep: Check | None = None,
    ) -> list[Position]:
        found: list[Position] = []
        at_once = min(count, CHECKED_AT_ONCE) if keep else count
        async for batch in self.scan(link, accounts, after, at_once):
            kept = await asyncio.gather(*(keep(each.id) for each in batch)) if keep else None
            found += batch if kept is None else compress(batch, kept)
            if len(found) >= count:
                break
        return found[:count]

    async def read(self, accounts: Collection[str] | None) -> list[Position]:
        """All that it has of these accounts, in no order."""

        async def read(link: Link) -> list[Position]:
            return [position async for batch in self.scan(link, accounts) for position in batch]

        return await self._ask(read)

    async def count(self, accounts: Collection[str] | None) -> int:
        """No list is kept by account, so counting for some accounts reads all of it."""
        if accounts is not None:
            return len(await self.read(accounts))

        async def count(link: Link) -> list[int]:
            return [await link.command("ZCARD", link.key(self.kind, self.chat or ""))]

        return sum(await self._ask(count))

    async def scan(
        self,
        link: Link,
        accounts: Collection[str] | None = None,
        after: Position | None = None,
        at_once: int = BATCH,
    ) -> AsyncIterator[list[Position]]:
        """Yields one shard's members in order, a batch at a time."""
        read = partial(
            link.script,
            "read_list",
            key=link.key(self.kind, self.chat or ""),
            of_chats=self.kind in LISTS_OF_CHATS,
            is_descending=self.is_descending,
            accounts=None if accounts is None else dict.fromkeys(accounts, True),
            sender=self.sender,
            wanted=at_once,
            most=BATCH,
        )
        while True:
            reply = named(await read(after=after and (repr(after.score), after.id)))
            found = as_dict(reply.found)
            for member in () if self.kind in LISTS_OF_CHATS else found:
                self.shards.remember(member.partition("-")[0], link)
            yield [Position(float(score), member) for member, score in found.items()]
            if not reply.last:
                return
            after = Position(float(reply.last[1]), reply.last[0])

    async def _ask(self, ask: Callable[[Link], Awaitable[Sequence[T]]]) -> list[T]:
        if self.chat:
            return list(await ask(self.shards.of_chat(self.chat)))

        async def ask_if_there(link: Link) -> Sequence[T]:
            return () if link in self.away else await ask(link)

        return list(chain.from_iterable(await self.shards.ask_all(ask_if_there)))

"""Watching chats and turns, which takes no consumer group and changes nothing that they hold."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from lastword_shared.errors import Closed, InvalidInput
from lastword_shared.model.address import Address
from lastword_shared.model.events import Event, entry_order, id_before, read_event
from lastword_shared.redis.link import Link, as_dict, named
from lastword_shared.redis.outage import retry_redis
from lastword_shared.redis.scripts import ms
from lastword_shared.redis.shards import Shards
from lastword_shared.tasks import cancel
from .attempts import Turns

Position = tuple[int, int]
"""A place in a chat's stream: that of the last entry that a follower has seen."""
FollowedPage = tuple[list[Event], Position]

BLOCK_SECONDS = 0.1
"""Short, since a follower who comes during one read has to wait for the next."""
RETURN_SECONDS = 0.005
"""The time that followers get to come back for more, before the next read goes without them."""
FIRST_ENTRIES = 3
CHATS_AT_ONCE = 100


def position_of(event_id: str) -> Position:
    if not re.fullmatch(r"[0-9]{1,18}(-[0-9]{1,18})?", event_id):
        raise InvalidInput(
            f"{event_id[:40]!r} is not an event id: give one such as 1700000000000-0, "
            "or 0 for all the events that are kept"
        )
    return entry_order(event_id)


class Followers:
    """However many follow however many chats, those of one shard share one blocking read and its
    connection. A shard that nobody follows costs nothing.

    Each keeps its own position and asks for what comes after it, so nothing queues up behind
    one that is slow.
    """

    def __init__(self, shards: Shards) -> None:
        self._shards = shards
        self._readers = {link: _Reader(link) for link in shards}
        self._closed = False

    async def beginning(self, chat: Address, turn: str | None = None) -> Position:
        """Just before the chat's latest turn, its unfinished ones and `turn`."""
        link = self._shards.of_chat(chat)
        found = named(await link.script("follow_from", chat=str(chat), turn=turn))
        return min(map(entry_order, [found.last, *map(id_before, found.starts)]))

    async def read(self, chat: Address, after: Position) -> FollowedPage:
        """Waits, through any outage, for entries. Returns their events and the next position."""
        if self._closed:
            raise Closed
        return await self._readers[self._shards.of_chat(chat)].read(chat, after)

    async def settled(self, turn: str) -> None:
        """Waits, through any outage, until the turn is acked, dead or gone."""
        pause, read_state = 0.01, partial(Turns(self._shards).state, turn)
        while await retry_redis(read_state) not in ("delivered", "dead", None):
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, 0.25)

    async def close(self) -> None:
        self._closed = True
        await asyncio.gather(*(reader.close() for reader in self._readers.values()))


class _Reader:
    """Reads for all who follow chats of one shard."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._waiting: dict[asyncio.Future[FollowedPage], tuple[str, Position]] = {}
        self._reader: asyncio.Task[None] | None = None

    async def read(self, chat: Address, after: Position) -> FollowedPage:
        page: asyncio.Future[FollowedPage] = asyncio.get_running_loop().create_future()
        self._waiting[page] = str(chat), after
        if self._reader is None or self._reader.done():
            self._reader = asyncio.create_task(self._serve())
        try:
            return await page
        finally:
            del self._waiting[page]

    async def close(self) -> None:
        self._fail(Closed())
        if self._reader:
            await cancel(self._reader)

    async def _serve(self) -> None:
        while self._waiting:
            try:
                await retry_redis(self._read_once)
            except Exception as error:
                self._fail(error)
            await asyncio.sleep(RETURN_SECONDS)

    async def _read_once(self) -> None:
        asked: dict[str, Position] = {}
        for chat, after in self._waiting.values():
            asked[chat] = min(after, asked.get(chat, after))
        if not asked:
            return
        pages = {chat: _page(entries) for chat, entries in (await self._entries(asked)).items()}
        for waiter, (chat, after) in self._waiting.items():
            if chat in pages and not waiter.done():
                events, end = pages[chat]
                # One who came during the read may be further back than it began.
                if asked[chat] <= after < end:
                    waiter.set_result(([e for e in events if entry_order(e.id) > after], end))

    async def _entries(self, asked: Mapping[str, Position]) -> dict[str, list[Any]]:
        """Redis limits a read by entries and not by bytes, so a script reads past the first few."""
        chats = {self._link.key("events", chat): chat for chat in asked}
        ids = (f"{milliseconds}-{count}" for milliseconds, count in asked.values())
        streams = await self._link.command_alone(
            "XREAD", "COUNT", FIRST_ENTRIES, "BLOCK", ms(BLOCK_SECONDS), "STREAMS", *chats, *ids
        )
        found = {chats[key]: entries for key, entries in streams or () if entries}
        behind = [chat for chat, entries in found.items() if len(entries) == FIRST_ENTRIES]
        for start in range(0, len(behind), CHATS_AT_ONCE):
            ranges = [(chat, found[chat][-1][0]) for chat in behind[start : start + CHATS_AT_ONCE]]
            more = await self._link.script("read_ranges", ranges=ranges, alone=True)
            for (chat, _), entries in zip(ranges, more, strict=True):
                found[chat] += entries
        return found

    def _fail(self, error: Exception) -> None:
        for waiter in self._waiting:
            if not waiter.done():
                waiter.set_exception(error)


def _page(entries: Sequence[Any]) -> FollowedPage:
    return events_in(entries), entry_order(entries[-1][0])


def events_in(entries: Sequence[Any]) -> list[Event]:
    """Reads a stream's entries, and passes over any that is no event."""
    events = []
    for entry_id, fields in entries:
        with suppress(ValueError):
            events.append(read_event(entry_id, as_dict(fields)))
    return events

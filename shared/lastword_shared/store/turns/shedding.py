"""Makes room in a full Redis, by letting what was delivered expire early."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial

from lastword_shared.errors import Unavailable
from lastword_shared.redis.link import Link, named
from lastword_shared.redis.scripts import ms
from lastword_shared.redis.shards import Shards
from lastword_shared.store.files.files import (
    HostedFile,
    drop_copy,
    list_copies,
    scan_chats_with_copies,
)
from lastword_shared.store.journal.journal import trim_journal
from lastword_shared.telemetry import metrics

log = logging.getLogger(__name__)

SHED_DOWN_TO = 0.8
"""The share of `maxmemory` at which there is room enough."""
TURNS_AT_ONCE = 50

# What is missed least goes first. Each stage says what goes, and how many seconds old that must be.
# `events` are the events and files of delivered turns, and `copies` are the files of hosted chats.
# `entries` are those of the journal that wait only for a replay. `unread` are the turns that a hook
# has yet to read, whose events it then gets without their words.
_STAGES = (
    ("events", 10),
    ("entries", 0),
    ("turns", 86_400),
    ("copies", 3600),
    ("turns", 3600),
    ("turns", 30),
    ("copies", 30),
    ("unread", 30),
)


async def make_room(shards: Shards) -> None:
    """Never removes an open turn, a dead letter or a chat's history."""
    await asyncio.gather(*(_make_room_beside(link, shards) for link in shards.primaries))


async def _make_room_beside(link: Link, shards: Shards) -> None:
    """Memory belongs to a primary, so all of its shards go through each stage before the next."""
    with suppress(Unavailable):
        await link.server.memory.measurement.refresh(max_age=1)
    if not link.server.memory.is_full:
        return
    links = [each for each in shards if each.server is link.server]
    for what, age in _STAGES:
        if what == "copies":
            await _shed_copies(links, age)
        elif what == "entries":
            await _shed_entries(links)
        else:
            await _shed_turns(links, age, what)
        if link.server.memory.used_share < SHED_DOWN_TO:
            return


async def _shed_entries(links: list[Link]) -> None:
    for link in links:
        with suppress(Unavailable):
            await trim_journal(link, needs_room=True)
            await link.server.memory.measurement.refresh()


async def _shed_copies(links: list[Link], age: float) -> None:
    """The oldest go first, whichever account's they are."""
    found: dict[HostedFile, Link] = {}
    for link in links:
        with suppress(Unavailable):
            for chat in await scan_chats_with_copies(link):
                found |= {copy: link for copy in await list_copies(link, chat) if copy.age >= age}
    shed = 0
    for copy in sorted(found, key=lambda copy: copy.age, reverse=True):
        if (link := found[copy]).server.memory.used_share < SHED_DOWN_TO:
            break
        with suppress(Unavailable):
            await drop_copy(link, copy)
            shed += 1
            await link.server.memory.measurement.refresh()
    if shed:
        log.warning("Redis is full: removed %d files of web chats, over %d s old", shed, age)


async def _shed_turns(links: list[Link], age: float, what: str) -> None:
    shed = 0
    for link in links:
        if link.server.memory.used_share >= SHED_DOWN_TO:
            with suppress(Unavailable):
                shed += await _shed_until_there_is_room(link, age, what)
    if shed and what != "events":
        metrics.SHED_TURNS.inc(shed)
        log.warning("Redis is full: removed %d turns delivered over %d s ago", shed, age)


async def _shed_until_there_is_room(link: Link, age: float, what: str) -> int:
    total = 0
    if what == "unread" and not await link.command("EXISTS", link.key("journal")):
        return total
    shed = partial(
        link.script, "shed", age=ms(age), whole=what != "events", unread=what == "unread"
    )
    async for turns in stored_turns(link):
        while turns:
            step = named(await shed(turns=turns))
            total, turns = total + int(step.shed), turns[step.looked_at :]
            if step.shed:
                await link.server.memory.measurement.refresh()
            if link.server.memory.used_share < SHED_DOWN_TO:
                return total
    return total


async def stored_turns(link: Link) -> AsyncIterator[list[str]]:
    """Yields the ids of all of a shard's turns, a few at a time."""
    head = link.key("turn")
    async for keys in link.scan(f"{head}*"):
        turns = [name for key in keys if (name := key.removeprefix(head)).isalnum()]
        for first in range(0, len(turns), TURNS_AT_ONCE):
            yield turns[first : first + TURNS_AT_ONCE]

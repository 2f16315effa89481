"""Lets a chat use facts that lie in another shard, which may be away while its own is not."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from lastword_shared.errors import Unavailable
from lastword_shared.protocol.address import Address
from lastword_shared.store.link import Link
from lastword_shared.store.shards import PATIENCE_SECONDS, Shards

T = TypeVar("T")


class FactAway(Unavailable):
    """A fact that the work needs is out of reach, so the work has to wait."""


async def require(
    shards: Shards, chat: Address | None, ask: Callable[[], Awaitable[T]], of: Link | None = None
) -> T:
    """Asks a shard, usually home. Raises `FactAway` if it migrates or its primary fails.

    On the chat's own primary an outage raises as usual, since the chat has to wait anyway.
    """
    asked = of or shards.home
    if not chat or shards.of_chat(chat) is asked:
        return await ask()
    # It runs on if it is left behind, so that the primary's return is noticed.
    asking = asyncio.ensure_future(ask())
    asking.add_done_callback(lambda task: task.cancelled() or task.exception())
    await asyncio.wait([asking], timeout=0.05 if asked.is_away else PATIENCE_SECONDS)
    has_answered = asking.done() and not isinstance(asking.exception(), Unavailable)
    if has_answered or (shards.of_chat(chat).server is asked.server and not asked.is_away):
        return await asking
    raise FactAway(f"Redis is unavailable: shard {asked.shard} is away")


async def unless_away(
    shards: Shards, chat: Address | None, ask: Callable[[], Awaitable[T]], of: Link | None = None
) -> T | None:
    """As `require`, but returns None. It is only for what no promise depends on."""
    with suppress(FactAway):
        return await require(shards, chat, ask, of)
    return None

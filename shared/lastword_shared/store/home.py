"""Lets a chat use facts that lie in another shard, without depending on that shard."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from lastword_shared.errors import Unavailable
from lastword_shared.protocol.address import Address
from lastword_shared.store.link import Link
from lastword_shared.store.shards import PATIENCE_SECONDS, Shards

T = TypeVar("T")


async def unless_away(
    shards: Shards, chat: Address | None, ask: Callable[[], Awaitable[T]], of: Link | None = None
) -> T | None:
    """Returns None if the shard that is asked, usually home, migrates or its primary fails.

    On the chat's own primary an outage raises as usual, since the chat has to wait anyway.
    """
    asked = of or shards.home
    if not chat or shards.of_chat(chat) is asked:
        return await ask()
    # It runs on if it is left behind, so that the primary's return is noticed.
    asking = asyncio.ensure_future(ask())
    asking.add_done_callback(lambda task: task.cancelled() or task.exception())
    await asyncio.wait([asking], timeout=0.05 if asked.is_away else PATIENCE_SECONDS)
    if not asking.done() or isinstance(asking.exception(), Unavailable):
        is_own_outage = shards.of_chat(chat).server is asked.server and not asked.is_away
        return await asking if is_own_outage else None
    return asking.result()

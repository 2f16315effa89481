"""Lets a chat use the facts of the whole fleet without depending on the shard that has them."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from lastword_shared.errors import Unavailable
from lastword_shared.protocol.address import Address
from lastword_shared.store.shards import PATIENCE_SECONDS, Shards

T = TypeVar("T")


async def unless_away(
    shards: Shards, chat: Address | None, ask_home: Callable[[], Awaitable[T]]
) -> T | None:
    """Returns None if the home shard is on another primary than the chat, and is away or silent.

    On the chat's own primary an outage raises as usual, since the chat has to wait anyway.
    """
    if len(shards) == 1 or not chat or shards.of_chat(chat).server is shards.home.server:
        return await ask_home()
    # It runs on if it is left behind, so that the primary's return is noticed.
    asking = asyncio.ensure_future(ask_home())
    asking.add_done_callback(lambda task: task.cancelled() or task.exception())
    await asyncio.wait([asking], timeout=0.05 if shards.home.is_away else PATIENCE_SECONDS)
    if not asking.done() or isinstance(asking.exception(), Unavailable):
        return None
    return asking.result()

"""Messages that were heard and are not yet stored.

The gateway takes no acknowledgement and sends nothing twice, so while Redis is away this is the
only copy that we will get.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from lastword_producer.ingress.reception import Incoming
from lastword_shared.protocol.address import Address
from lastword_shared.runtime.role import cancel

log = logging.getLogger(__name__)

MOST_MESSAGES = 1000
CLOSING_SECONDS = 5

StoreMessage = Callable[[Incoming], Awaitable[None]]


class Backlog:
    """Stores each chat's messages in order. A slow one holds up no other chat."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._waiting: set[asyncio.Task[None]] = set()
        self._latest: dict[Address, asyncio.Task[None]] = {}

    def add(self, message: Incoming, store: StoreMessage, *, allowed: bool) -> None:
        # Those who will only be refused must leave room for the others.
        if len(self._waiting) < (MOST_MESSAGES if allowed else MOST_MESSAGES // 10):
            task = asyncio.create_task(self._store(message, store, self._latest.get(message.chat)))
            self._waiting.add(task)
            self._latest[message.chat] = task
            task.add_done_callback(self._waiting.discard)
        elif allowed:
            self._lost(message, f"{MOST_MESSAGES:,} messages already wait for Redis")

    async def close(self) -> None:
        if self._waiting:
            await asyncio.wait(self._waiting, timeout=CLOSING_SECONDS)
        await cancel(*self._waiting)

    async def _store(
        self, message: Incoming, store: StoreMessage, earlier: asyncio.Task[None] | None
    ) -> None:
        try:
            if earlier:
                await earlier
            await store(message)
        except asyncio.CancelledError:
            self._lost(message, "ingress stopped before it could be stored")
            raise
        except Exception as error:  # its text may quote the message
            self._lost(message, f"it could not be stored ({type(error).__name__})")
        finally:
            if self._latest.get(message.chat) is asyncio.current_task():
                del self._latest[message.chat]

    def _lost(self, message: Incoming, why: str) -> None:
        log.error("%s: lost message %s in %s: %s", self._name, message.key, message.chat, why)

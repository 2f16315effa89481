"""Long polling that confirms an update only once it is stored, which aiogram's own does not."""

import asyncio
from collections.abc import Callable
from typing import Any

from aiogram.methods import GetUpdates

from lastword_platforms.telegram.client import Client
from lastword_platforms.telegram.updates import KINDS, Json
from lastword_shared.seam.inbound import GroupMoved, Inbound
from lastword_shared.seam.source import Inlet

POLL_SECONDS = 25
REPEAT_SECONDS = 0.55
"""The server gives only one update to a poll that repeats an offset within half a second."""


class _GetRawUpdates(GetUpdates):
    """Leaves the updates as JSON, since aiogram fails a whole batch for one that it cannot read."""

    __returning__ = list[Any]


async def poll(
    client: Client, inlet: Inlet, read: Callable[[Json], Inbound | GroupMoved | None]
) -> None:
    """While one update is slow to store, it and all later ones come again with each poll."""
    unconfirmed: dict[int, asyncio.Future[bool] | None] = {}
    offset = None
    while True:
        batch: list[Any] = await client.insist(
            _GetRawUpdates(offset=offset, timeout=POLL_SECONDS, allowed_updates=KINDS)
        )
        for update in batch:
            match update:
                case {"update_id": int(number)} if _is_new(number, unconfirmed):
                    inbound = read(update)
                    unconfirmed[number] = inlet.hand_in(inbound) if inbound else None
        if storing := [stored for stored in unconfirmed.values() if stored]:
            await asyncio.wait(storing, timeout=REPEAT_SECONDS)
        previous, offset = offset, _confirm(unconfirmed)
        if batch and offset == previous and all(stored.done() for stored in storing):
            await asyncio.sleep(REPEAT_SECONDS)


def _is_new(number: int, unconfirmed: dict[int, asyncio.Future[bool] | None]) -> bool:
    """One that ingress had no room for is handed in again."""
    stored = unconfirmed.get(number)
    return number not in unconfirmed or bool(stored and stored.done() and not stored.result())


def _confirm(unconfirmed: dict[int, asyncio.Future[bool] | None]) -> int | None:
    """Forgets the updates before the first unstored one, and returns the offset that confirms
    them. No offset is kept, because Telegram's ids may start again lower."""
    offset = None
    for number, stored in list(unconfirmed.items()):
        if stored and not (stored.done() and stored.result()):
            return number
        del unconfirmed[number]
        offset = number + 1
    return offset

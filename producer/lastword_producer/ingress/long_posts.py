"""Finds the thread for the rest of a paste, where each message in a room would start its own.

A webhook may bring each part to another replica, so Redis holds where the last part went.
"""

import asyncio
from dataclasses import replace

from lastword_producer.ingress.gathering import ending_of, follows
from lastword_shared.seam.inbound import Addressed, Message
from lastword_shared.store import Store
from lastword_shared.store.sources import LongPost

PAUSE_SECONDS = 0.2
"""The parts are posted at nearly the same moment, so the later one may be here first."""
PAUSES = 8


async def place_in_thread(store: Store, message: Message) -> Message:
    """Returns the message in the thread of the part that it continues, if there is one."""
    room, sender, earlier = message.written_in, message.sender.id, None
    if message.addressed is Addressed.NOT:
        if not (earlier := await _part_before(store, message)):
            await asyncio.sleep(PAUSE_SECONDS)
            earlier = await _part_before(store, message)
        if not earlier:
            return message
        message = replace(message, chat=earlier.chat, addressed=Addressed.IMPLICITLY)
    part = LongPost(message.chat, message.key or message.id, ending_of(message))
    await store.sources.note_long_post(room, sender, part)
    if earlier and earlier.key != part.key:
        await _wait_until_stored(store, earlier, sender)
    return message


async def _part_before(store: Store, message: Message) -> LongPost | None:
    """A part that is posted again finds its own note."""
    part = await store.sources.long_post(message.written_in, message.sender.id)
    is_meant = part and (part.key == (message.key or message.id) or follows(part.ending, message))
    return part if is_meant else None


async def _wait_until_stored(store: Store, part: LongPost, sender: str) -> None:
    for _ in range(PAUSES):
        if (await store.questions.standing(part.chat, sender, part.key, "")).is_repeat:
            return
        await asyncio.sleep(PAUSE_SECONDS)

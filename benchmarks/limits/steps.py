"""What the scenes share."""

from collections import defaultdict

from lastword_producer.writing.publisher import Publisher
from lastword_shared.model.address import Address
from lastword_shared.model.events import Final
from lastword_shared.model.turn import turn_id
from lastword_shared.settings import Settings
from lastword_shared.store.turns.attempts import Closing

SETTINGS = Settings()
LIMITS = SETTINGS.limits
CHAT = Address("some", "chat")
LONGEST_CHAT = Address("some", "c" * 512, "t" * 512)
WIDE = "🦊"
"""No character takes more bytes."""


async def open_writer(store, chat=CHAT):
    # The publisher has no ticker here, so each scene says when to write.
    publisher = Publisher(store, SETTINGS)
    writer = await publisher.open(chat, turn_id(str(chat), None))
    await publisher.close()
    return writer


async def claim_writer(store):
    """That of the next question."""
    publisher = Publisher(store, SETTINGS)
    await publisher.close()
    (attempt,), *_ = await store.turns.claim(1, 5)
    return publisher.writer(attempt)


async def finish(writer):
    await writer.finish(Closing(Final(writer.segments, media=tuple(writer.media))))
    return writer.attempt.turn


async def ack_all(store, dead=None):
    lease, entries = await store.chats.take(CHAT), defaultdict(list)
    for event in await store.chats.read(lease, pending=True, listen=False):
        entries[event.turn].append(event.id)
    for turn, ids in entries.items():
        await store.chats.renew([lease])
        await store.chats.ack(lease, turn, ids, dead=dead)
    await store.chats.release(lease)

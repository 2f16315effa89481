"""Which messages belong together: the parts of a paste, an album, and a comment with its forwards.

Each part is stored as it comes, and later parts join the stored question. So gathering survives a
restart and works across replicas. The platform's clock decides, since on a backlog everything
arrives at once.
"""

import asyncio
from collections.abc import Hashable
from dataclasses import replace

from cachetools import LRUCache

from lastword_shared.model.address import Address
from lastword_shared.model.request import PartEnd
from lastword_shared.platform.inbound import Addressed, Inbound, Message
from lastword_shared.store import Store
from lastword_shared.store.intake.questions import OpenQuestion
from lastword_shared.store.intake.sources import LongPost

PASTE_SECONDS = 2
GATHER_SECONDS = 1
"""The longest gap between the parts of an album, or between forwards and their comment."""
REMEMBERED = 200


def ending_of(message: Message) -> PartEnd:
    is_forward = bool(message.forwards) and not message.text
    return PartEnd(message.sent_at, message.album, message.may_continue, is_forward)


def follows(ending: PartEnd, message: Message) -> bool:
    """Whether a message is the next part after one of the same sender that ended so."""
    gap = message.sent_at - ending.sent_at
    if message.album and message.album == ending.album:
        return True
    if ending.is_cut and not (message.files or message.forwards):
        return 0 <= gap <= PASTE_SECONDS
    return (ending.is_forward or ending_of(message).is_forward) and 0 <= gap <= GATHER_SECONDS


def continues(question: OpenQuestion | None, message: Message) -> bool:
    return question is not None and follows(question.message.ending, message)


def seconds_to_hold(message: Message, following: Inbound | None) -> float:
    """How long its question waits for a further part. A lone text does not wait at all."""
    ending = ending_of(message)
    if ending.is_cut:
        return PASTE_SECONDS
    next_part_is_here = (
        isinstance(following, Message)
        and following.sender.id == message.sender.id
        and follows(ending, following)
    )
    return GATHER_SECONDS if ending.album or ending.is_forward or next_part_is_here else 0


class PasteThreads:
    """Where each message starts a thread, a later part belongs in that of the first. A replica
    remembers the latest few threads that it has heard itself."""

    def __init__(self) -> None:
        self._threads = LRUCache[Hashable, tuple[Address, PartEnd]](REMEMBERED)

    def assign(self, message: Message) -> Message:
        """Returns the message, in the thread of the part that it continues if there is one."""
        if not message.starts_thread:
            return message
        writer = message.written_in, message.sender.id
        if (first := self._threads.get(writer)) and follows(first[1], message):
            message = replace(message, chat=first[0])
        elif message.addressed is Addressed.NOT:
            return message
        self._threads[writer] = (message.chat, ending_of(message))
        return message


class RecentParts:
    """The kinds of part that Redis cannot match with their question. A replica remembers the
    latest few of those that it has heard itself."""

    def __init__(self) -> None:
        self._albums = LRUCache[Hashable, list[Message]](REMEMBERED)
        self._endings = LRUCache[Hashable, PartEnd](REMEMBERED)

    def keep(self, message: Message) -> None:
        """Remembers an album's photo, since the mention may be in a later one's caption."""
        if message.album:
            album = message.chat, message.sender.id, message.album
            self._albums[album] = [*self._albums.get(album, [])[-20:], message]

    def is_late(self, message: Message) -> bool:
        """Whether it is the next part of a question, even one whose answer has begun."""
        ending = self._endings.get((message.chat, message.sender.id))
        return ending is not None and follows(ending, message)

    def claim(self, message: Message) -> Message:
        """The message, with the files of its album that came before the mention."""
        self._endings[(message.chat, message.sender.id)] = ending_of(message)
        earlier = self._albums.pop((message.chat, message.sender.id, message.album), [])
        parts = {part.id: part for part in [*earlier, message]}
        return replace(message, files=[file for part in parts.values() for file in part.files])


PAUSE_SECONDS = 0.2
"""The parts are posted at nearly the same moment, so the later one may be here first."""
PAUSES = 8


async def place_in_thread(store: Store, message: Message) -> Message:
    """Returns the message in the thread of the part that it continues, if there is one. A webhook
    may bring each part to another replica, so Redis holds where the last one went.
    """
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
        if (await store.intake.lookup(part.chat, sender, part.key, "")).is_repeat:
            return
        await asyncio.sleep(PAUSE_SECONDS)

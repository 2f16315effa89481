"""The terminal's chat in Redis: its lease, its turns in order, and their acks."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import NoReturn

from lastword.local.data_folders import data_folder
from lastword_shared.errors import Fenced, LastwordError, Unavailable
from lastword_shared.model.address import Address
from lastword_shared.model.events import VERSION, Event, Final, Finished, SegmentReset
from lastword_shared.model.prompts import Decision
from lastword_shared.model.turn import TurnRecord
from lastword_shared.redis.link import RENEW_SECONDS
from lastword_shared.redis.outage import retry_redis
from lastword_shared.redis.scripts import LEASE_SECONDS
from lastword_shared.store import Store
from lastword_shared.store.delivery.chats import Lease, NewDecision
from lastword_shared.store.turns.attempts import Attempt, Batch, Closing
from lastword_workers.delivery.fold import Transcript, fold
from . import safe
from .safe import one_line

_ABANDON_SECONDS = 3


@dataclass
class ShownTurn:
    stored: TurnRecord
    transcript: Transcript = field(default_factory=Transcript)
    entries: set[str] = field(default_factory=set)
    resets: int = 0

    @property
    def id(self) -> str:
        return self.stored.id

    @property
    def is_notice(self) -> bool:
        """Whether it answers a command, in our words and not the model's."""
        return self.stored.source == "notice" or self.stored.request.kind == "new"

    @property
    def error(self) -> str:
        """Why it failed, in words for the operator."""
        return one_line(self.stored.progress.error) if self.transcript.final else ""

    def add_event(self, event: Event) -> None:
        self.resets += isinstance(event, SegmentReset) and event.id not in self.entries
        self.entries.add(event.id)
        self.transcript = fold(self.transcript, [event])


class Conversation:
    def __init__(self, store: Store, chat: Address, lease: Lease) -> None:
        self.store, self.chat, self._lease = store, chat, lease
        self.outage = False
        self._turns: dict[str, ShownTurn] = {}
        self._shard = store.shards.of_chat(chat).shard

    async def news(self, only: str | None = None) -> AsyncIterator[ShownTurn]:
        """Yields the oldest turn whenever it may have changed, and the next once that is acked.

        With `only`, the other turns are left for a later terminal.
        """
        pending = True
        while True:
            try:
                await self._read(pending)
                pending = self.outage = False
                for turn in [t for t in self._turns.values() if only in (None, t.id)]:
                    yield turn
                    if turn.id in self._turns:
                        break
                shards = self.store.shards
                await self.store.chats.listen(
                    shards.bells.bell_shard(shards[self._shard]), doorbell=False
                )
            except Unavailable:
                pending = self.outage = True
                await asyncio.sleep(0.25)

    async def save_files(self, turn: ShownTurn) -> tuple[list[str], str | None]:
        """Returns a line on each of the turn's files, and the last failure if there was one."""
        lines, failure = [], None
        for media in turn.transcript.final.media if turn.transcript.final else ():
            file = await retry_redis(lambda: self.store.files.load(turn.id, media))  # noqa: B023
            try:
                if file is None:
                    raise FileNotFoundError("Redis no longer has it")
                lines.append(f"Saved {safe.save(file, data_folder() / 'files')}")
            except OSError as error:
                failure = f"Could not save {one_line(media.name)}: {error}"
                lines.append(failure)
        return lines, failure

    async def ack(self, turn: ShownTurn, dead: str | None = None) -> None:
        async def settle() -> None:
            stored = await self.store.turns.get(turn.id) or turn.stored
            undecided = sum(not prompt.decision for prompt in stored.prompts)
            await self.store.chats.ack(
                self._lease, turn.id, list(turn.entries), undecided=undecided, dead=dead
            )

        while turn.id in self._turns:
            with suppress(NewDecision):  # A terminal shows decisions apart from their turn.
                await retry_redis(settle)
                del self._turns[turn.id]

    async def abandon(self) -> None:
        """Stops and settles what is open, once the agent has left, so that all of it expires."""
        for asked in await self.store.prompts.open_in(self.chat):
            await self.store.prompts.decide(asked.prompt.id, Decision("cancelled", "terminal"))
        while await self.store.intake.open_turns(self.chat):
            # A final needs a turn that has started.
            await self.store.turns.claim(1, max_tries=1, shard=self._shard)
            await self._read(pending=True)
            for turn in list(self._turns.values()):
                await self._close(turn)
                await self.ack(turn, dead="the terminal was left before it showed the answer")
            await asyncio.sleep(0.01)
        # A watchdog trims the list of dead letters, and none will run under this prefix again.
        inspect = self.store.inspector
        for letter in await inspect.latest_dead(1000):
            await inspect.drop(letter.turn.id)

    async def _close(self, turn: ShownTurn) -> None:
        stored = await self.store.turns.get(turn.id)
        if stored and not stored.final:
            final = Final((*turn.transcript.closed, turn.transcript.open), "stopped")
            attempt = Attempt(turn.id, stored.progress.attempt, shard=self._shard)
            await self.store.turns.publish([Batch(attempt, closing=Closing(final))])

    async def keep_lease(self) -> None:
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            with suppress(Unavailable):
                await self.store.chats.renew([self._lease])

    async def _read(self, pending: bool) -> None:
        try:
            events = await self.store.chats.read(self._lease, pending=pending, listen=True)
        except Fenced:
            # Redis came back without its data, or another terminal came while this one was paused.
            if self._turns:
                raise Fenced(
                    f"chat {self.chat.chat} was taken over, or Redis lost it, in mid-answer"
                ) from None
            self._lease = await self.store.chats.take(self.chat) or _refuse(self.chat)
            events = await self.store.chats.read(self._lease, pending=True, listen=True)
        for event in events:
            if event.v > VERSION:
                raise LastwordError(f"chat {self.chat.chat} was written by a newer lastword")
            turn = self._turns.get(event.turn)
            if turn is None or isinstance(event, Finished):  # the error is stored with the final
                stored = await self.store.turns.get(event.turn)
                if stored is None or stored.settled:
                    await self.store.chats.discard(self._lease, event.turn, [event.id])
                    continue
                turn = self._turns.setdefault(event.turn, ShownTurn(stored))
                turn.stored = stored
            turn.add_event(event)

    async def release(self) -> None:
        with suppress(Unavailable, Fenced):
            await self.store.chats.release(self._lease)


@asynccontextmanager
async def holding(store: Store, chat: Address, named: bool = True) -> AsyncIterator[Conversation]:
    """Holds the chat's lease. Nothing stays open in an unnamed chat, which is seldom resumed."""
    await store.shards.check_access()
    conversation = Conversation(store, chat, await _take(store, chat))
    renewing = asyncio.create_task(conversation.keep_lease())
    try:
        yield conversation
    finally:
        renewing.cancel()
        try:
            if not named:
                with suppress(LastwordError, TimeoutError):
                    async with asyncio.timeout(_ABANDON_SECONDS):
                        await conversation.abandon()
        finally:  # Before Python 3.11.3, a timeout in a cancelled task raises CancelledError.
            await conversation.release()


async def _take(store: Store, chat: Address) -> Lease:
    """Waits out the lease of a terminal that was killed, and a Redis that is still loading."""
    deadline = time.monotonic() + LEASE_SECONDS
    while time.monotonic() <= deadline:
        with suppress(Unavailable):
            if lease := await store.chats.take(chat):
                return lease
        await asyncio.sleep(0.1)
    try:
        return await store.chats.take(chat) or _refuse(chat)
    except Unavailable as error:
        raise Unavailable(f"check LASTWORD_REDIS_URL: {error}") from None


def _refuse(chat: Address) -> NoReturn:
    raise LastwordError(
        f"chat {chat.chat} is open in another terminal: leave it there, or choose another --chat"
    )

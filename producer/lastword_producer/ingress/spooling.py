"""Stores what would keep a platform waiting, and then works through it, chat by chat.

The replica that holds a chat's lease takes its entries in order, whichever replica stored them.
What it did not hear itself goes through the source's parser again. An entry is removed only once it
has been dealt with, and dealing with it twice is harmless, so a replica may die at any moment.
"""

import asyncio
import hashlib
import json
import logging
import secrets
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from redis.exceptions import RedisError

from lastword_shared.errors import Closed, Unavailable
from lastword_shared.model.address import Address
from lastword_shared.notices import Notice
from lastword_shared.platform.inbound import (
    Deletion,
    Edit,
    Inbound,
    Message,
    Press,
    message_or_press,
)
from lastword_shared.platform.source import PayloadParser
from lastword_shared.redis.link import RENEW_SECONDS, Link
from lastword_shared.redis.outage import retry_redis
from lastword_shared.store import Store
from lastword_shared.store.intake.spool import PAYLOAD_BYTES, SpoolEntry, SpoolVerdict
from lastword_shared.tasks import cancel, spawn

log = logging.getLogger(__name__)

T = TypeVar("T")


class RedisRetry:
    """`retry_redis` for one account. It also repeats what Redis refuses, so that a platform is
    never told "stored" in error."""

    def __init__(self, account: str) -> None:
        self._account = account
        self.failing: set[object] = set()
        """The actions that have failed, and are being repeated."""

    async def __call__(self, action: Callable[[], Awaitable[T]]) -> T:
        async def attempt() -> T:
            try:
                return await action()
            except (Unavailable, RedisError) as error:
                # The link logs an outage itself, once for the whole process.
                if isinstance(error, RedisError) and attempt not in self.failing:
                    log.error("%s: a call to Redis failed: %s", self._account, error)
                self.failing.add(attempt)
                raise error if isinstance(error, Unavailable) else Unavailable(str(error)) from None

        try:
            return await retry_redis(attempt)
        finally:
            self.failing.discard(attempt)


SWEEP_SECONDS = 2
RELEASE_SECONDS = 0.5
LOST = Notice("ingress.lost")

Handle = Callable[[Inbound, Callable[[], Inbound | None]], Awaitable[object]]
"""Deals with what was heard. It also gets a way to see what follows that in its chat."""


@dataclass(frozen=True, slots=True)
class _AtHand:
    inbound: Inbound
    attempt: asyncio.Task[bool] | None
    """It is there if the work had begun before the entry was stored, and says if that sufficed."""


@dataclass
class _Queue:
    chat: Address
    at_hand: dict[str, _AtHand] = field(default_factory=dict)
    """The entries that this replica heard itself, by their ids."""
    fallbacks: list[Link] = field(default_factory=list)
    has_news: bool = True


class Spooler:
    def __init__(self, store: Store, retry: RedisRetry, handle: Handle) -> None:
        self.parse: PayloadParser | None = None
        """It is set while the account's source can read its payloads again."""
        self.whole_shards: Collection[Link] = ()
        """Those that answered the latest sweep, and of whose chats no fallback held anything."""
        self.tasks: set[asyncio.Task[None]] = set()
        self._store, self._spool = store, store.sources.spool
        self._retry, self._handle = retry, handle
        self._token = secrets.token_hex(8)
        self._queues: dict[Address, _Queue] = {}

    def works_on(self, chat: Address) -> bool:
        return chat in self._queues

    async def has_any(self, chat: Address) -> bool:
        """The chat's own shard is asked last, since entries move toward it."""
        return bool(await self._find_fallbacks(chat)) or await self._spool.has_any(chat)

    async def add(
        self, inbound: Inbound, attempt: asyncio.Task[bool] | None = None
    ) -> SpoolVerdict:
        """A payload that is too large or too deeply nested counts as too much for the account."""
        try:
            entry = _entry_for(inbound)
        except RecursionError:
            return "account"
        if len(entry.payload) > PAYLOAD_BYTES:
            return "account"
        known = self._queues.get(entry.chat)
        fallback = known.fallbacks[-1] if known and known.fallbacks else None
        verdict, link = await self._retry(lambda: self._spool.add(entry, fallback))
        if verdict == "stored":
            self._wake(entry.chat, link).at_hand.setdefault(entry.id, _AtHand(inbound, attempt))
        return verdict

    def take_over(self, chat: Address, link: Link) -> None:
        if self.parse:
            self._wake(chat, link)

    async def _find_fallbacks(self, chat: Address) -> list[Link]:
        """Another replica, or an earlier run, may have left entries in any shard."""
        if self._store.shards.of_chat(chat) in self.whole_shards:
            return []
        return await self._spool.find_fallbacks(chat)

    def _wake(self, chat: Address, link: Link) -> _Queue:
        if not (queue := self._queues.get(chat)):
            queue = self._queues[chat] = _Queue(chat)
            spawn(self.tasks, self._work_through(queue))
        if link is not self._store.shards.of_chat(chat) and link not in queue.fallbacks:
            queue.fallbacks.append(link)
        queue.has_news = True
        return queue

    async def _work_through(self, queue: _Queue) -> None:
        entry = None
        renewing = asyncio.create_task(self._keep_renewing(queue.chat))
        try:
            with suppress(Closed):
                while entry or queue.has_news:
                    entry = await self._retry(partial(self._next, queue, entry))
                    if entry and not await self._deal_with(entry, queue):
                        break
        finally:
            del self._queues[queue.chat]
            await cancel(renewing)
            if entry:  # Another replica need not wait for the lease to lapse.
                with suppress(TimeoutError, RedisError):
                    async with asyncio.timeout(RELEASE_SECONDS):
                        await self._spool.renew(queue.chat, self._token, ends=True)

    async def _next(self, queue: _Queue, done: SpoolEntry | None) -> SpoolEntry | None:
        queue.has_news = False
        for fallback in {*await self._find_fallbacks(queue.chat), *queue.fallbacks}:
            await self._spool.move_home(queue.chat, fallback)
        if not queue.has_news:
            queue.fallbacks.clear()
        return await self._spool.take_next(queue.chat, self._token, done)

    async def _keep_renewing(self, chat: Address) -> None:
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            await self._spool.renew(chat, self._token)

    async def _deal_with(self, entry: SpoolEntry, queue: _Queue) -> bool:
        """False if this replica cannot read it, so that another must."""

        def following() -> Inbound | None:
            return next((e.inbound for name, e in queue.at_hand.items() if name != entry.id), None)

        if at_hand := queue.at_hand.get(entry.id):
            if not (at_hand.attempt and await at_hand.attempt):
                await self._handle(at_hand.inbound, following)
        elif not self.parse:
            return False
        elif inbound := await _read_again(entry, self.parse):
            await self._handle(inbound, following)
        elif entry.people[0]:  # A deletion has no sender to tell.
            notify, key = self._store.intake.notify, f"lost:{entry.id}"
            await self._retry(lambda: notify(entry.chat, LOST, key, about=entry.people[0]))
        queue.at_hand.pop(entry.id, None)
        return True


async def keep_taking_over(
    store: Store, spoolers: Callable[[], Mapping[str, Spooler]], accounts_may_go: bool
) -> None:
    """Gives each account's spooler what a dead or stopped replica left, until it is cancelled.

    What a removed account left goes to one that can read nothing, and so tells each sender.
    """
    for_removed = Spooler(store, RedisRetry("a removed account"), _read_nothing)
    for_removed.parse = _read_nothing
    try:
        while True:
            whole: Collection[Link] = ()
            if accounts_may_go or any(spooler.parse for spooler in spoolers().values()):
                with suppress(Unavailable, RedisError):
                    whole = await _sweep(store, spoolers, for_removed)
            for spooler in spoolers().values():
                spooler.whole_shards = whole
            await asyncio.sleep(SWEEP_SECONDS)
    finally:
        await cancel(*for_removed.tasks)


async def _sweep(
    store: Store, spoolers: Callable[[], Mapping[str, Spooler]], for_removed: Spooler
) -> set[Link]:
    """Returns the shards that answered, and of whose chats no fallback holds anything."""
    abandoned = await store.sources.spool.abandoned()
    found = [(chat, link) for link, chats in abandoned.items() for chat in chats]
    removed = set()
    with suppress(Unavailable):
        for account in {chat.account for chat, _ in found} - spoolers().keys():
            identity = await store.identities.get(account)
            if identity and identity.origin == "removed":
                removed.add(account)
    by_account, whole = {**dict.fromkeys(removed, for_removed), **spoolers()}, set(abandoned)
    for chat, link in found:
        if spooler := by_account.get(chat.account):
            spooler.take_over(chat, link)
        whole -= {store.shards.of_chat(chat)} - {link}
    return whole


async def _read_nothing(*_: object) -> None:
    return None


def _entry_for(inbound: Inbound) -> SpoolEntry:
    heard = message_or_press(inbound)
    # Unlike orjson, this takes half a surrogate pair, which a platform may pass on.
    payload = json.dumps(heard.payload, separators=(",", ":"))
    sender = heard.sender.id if heard.sender else ""
    quotes = [heard.reply_to, *heard.forwards] if isinstance(heard, Message) else []
    people = dict.fromkeys([sender, *(str(q.author.id) for q in quotes if q and q.author.id)])
    entry_id = hashlib.sha256(payload.encode()).hexdigest()[:20]
    return SpoolEntry(heard.chat, entry_id, heard.heard_at, list(people), payload)


async def _read_again(entry: SpoolEntry, parse: PayloadParser) -> Inbound | None:
    try:
        inbound = await parse(json.loads(entry.payload)) if entry.payload else None
    except Closed:
        raise
    except Exception as error:  # It would fail again. The error's text may quote the message.
        log.error("%s: a stored message cannot be read (%s)", entry.chat, type(error).__name__)
        return None
    match inbound:
        case Edit(message):
            return replace(inbound, message=replace(message, heard_at=entry.heard_at))
        case Message() | Deletion() | Press():
            return replace(inbound, chat=entry.chat, heard_at=entry.heard_at)
    return None

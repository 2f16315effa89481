"""What ingress offers to one account's source. platform/source.py says what each method does."""

import asyncio
from collections.abc import Callable, Collection, Coroutine, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from lastword_shared.errors import Unavailable
from lastword_shared.model.address import Address, Person
from lastword_shared.model.notes import Notes
from lastword_shared.platform.hosted import Hosting, Site
from lastword_shared.platform.inbound import GroupMoved, Inbound, Message, Undelivered
from lastword_shared.platform.source import Handshake, PayloadParser, Source, Webhook
from lastword_shared.runtime.registry import Registry
from lastword_shared.settings.accounts import Account
from lastword_shared.store.people.ignored import Reason
from .leader import SharedLease
from .pipeline import Pipeline

OUTAGE_SECONDS = 1
"""How long a post waits for Redis, before the platform is asked to post it again."""


class AccountInlet:
    def __init__(
        self, pipeline: Pipeline, registry: Registry, lease: SharedLease | None = None
    ) -> None:
        """Without a `lease`, the account has one of its own, under its name."""
        account, store = pipeline.account, pipeline.store
        self.pipeline = pipeline
        self.webhook: Webhook | None = None
        self.handshake: Handshake | None = None
        self.site: Site | None = None
        self.is_away = True
        """Whether its source has yet to start, has failed, or is stopping or stopped."""
        self.notes: Notes = store.notes_of(account)
        self.hosting = Hosting(store.hosted, store.passes, registry.settings)
        self._account, self._store, self._registry = account, store, registry
        self._gate, self._retry = pipeline.gate, pipeline.retry
        self._lease = lease or SharedLease(store, account)

    async def run(self, source: Source) -> None:
        """Works until it is cancelled."""
        await self.pipeline.run(partial(self._listen, source))

    async def _listen(self, source: Source) -> None:
        self.is_away = False
        try:
            await source.run(self)
        except BaseException:
            self.is_away = True
            raise

    def hand_in(self, inbound: Inbound | GroupMoved | Undelivered) -> asyncio.Future[bool]:
        return self.pipeline.hand_in(inbound)

    async def wait_until_stored(self, *handed_in: asyncio.Future[bool]) -> None:
        for stored in handed_in:
            while not stored.done():
                await asyncio.wait([stored], timeout=OUTAGE_SECONDS)
                if self.pipeline.waits_for_redis and not stored.done():
                    raise Unavailable("Redis is unavailable")
            if not stored.result():
                raise Unavailable("ingress has too much to store, or is shutting down")

    @contextmanager
    def parsing(self, parse: PayloadParser) -> Iterator[None]:
        self.pipeline.spooler.parse = parse
        try:
            yield
        finally:
            self.pipeline.spooler.parse = None

    @contextmanager
    def serving(self, webhook: Webhook, handshake: Handshake | None = None) -> Iterator[None]:
        self.webhook, self.handshake, self.pipeline.is_posted_to = webhook, handshake, True
        try:
            yield
        finally:
            self.webhook = self.handshake = None
            self.is_away = True

    @contextmanager
    def serving_site(self, site: Site) -> Iterator[None]:
        self.site = site
        try:
            yield
        finally:
            self.site = None
            self.is_away = True

    async def lead(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        await self._lease.lead(work)

    async def cursors(self) -> dict[str, str]:
        return await self._retry(lambda: self._store.sources.cursors(self._account))

    async def save_cursor(self, name: str, value: str | None) -> None:
        await self._retry(lambda: self._store.sources.save_cursor(self._account, name, value))

    async def allows(self, sender: str, chat: Address | None = None) -> bool:
        return await self._retry(lambda: self._gate.allows(sender, chat))

    async def admits(self, sender: Person, chat: Address) -> bool:
        verdict = await self._retry(lambda: self._gate.judge(sender.id, chat))
        if verdict == "unlisted":
            await self._retry(lambda: self._gate.note_refused(sender, chat))
        return verdict == "allowed"

    async def all_accounts(self) -> Collection[Account]:
        await self._registry.refresh()
        return list(self._registry.accounts.values())

    async def note_ignored(self, message: Message, reason: Reason) -> None:
        await self.pipeline.replies.note_ignored(message, reason)

"""One account's way from its source into Redis. It keeps the order, and confirms what is stored.

Each chat's messages are stored one after another, and chats side by side, so a slow download
holds up only its own chat.
"""

import asyncio
import logging
from collections.abc import Callable, Collection, Coroutine, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from lastword_producer.ingress.admission import Admission
from lastword_producer.ingress.gate import Gate, Verdict
from lastword_producer.ingress.leader import SharedLease
from lastword_producer.ingress.patience import Patience
from lastword_shared.errors import InvalidInput
from lastword_shared.protocol.address import Address
from lastword_shared.protocol.people import Person
from lastword_shared.runtime.role import cancel
from lastword_shared.seam.hosting import Hosting, Site
from lastword_shared.seam.inbound import Addressed, Edit, Inbound, Message, Press
from lastword_shared.seam.source import Source, Webhook
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.outage import Closed

log = logging.getLogger(__name__)

MOST_WAITING = 2000
"""Of these places, strangers and bystanders may take half, which leaves room for questions."""
CLOSING_SECONDS = 2
BROKEN = "Something went wrong as I read that message. Please send it again, or in other words."


@dataclass(eq=False)
class _Waiting:
    inbound: Inbound
    stored: asyncio.Future[bool]
    following: Inbound | None = None
    """What was heard next in its chat, if that came before this was stored."""


class Pipeline:
    """The `Inlet` of one account."""

    def __init__(
        self,
        account: str,
        allowed_users: Collection[str],
        store: Store,
        settings: Settings,
        may_write_to: Callable[[str], bool] = lambda chat: True,
        lease: SharedLease | None = None,
    ) -> None:
        """Without a `lease`, the account has one of its own, under its name."""
        self.webhook: Webhook | None = None
        self.site: Site | None = None
        self.hosting = Hosting(store.hosted, store.passes, settings)
        self._account, self._store = account, store
        self._patiently = Patience(account)
        self._lease = lease or SharedLease(store, account)
        self._gate = Gate(account, allowed_users, store, may_write_to)
        self._admission = Admission(account, self._gate, store, settings, self._patiently)
        self._tasks: set[asyncio.Task[None]] = set()
        self._latest: dict[Hashable, _Waiting] = {}

    @property
    def waits_for_redis(self) -> bool:
        return self._patiently.waiting > 0

    async def run(self, source: Source) -> None:
        """Works until it is cancelled."""
        announcing = asyncio.create_task(self._announce_users())
        listening = asyncio.create_task(source.run(self))
        try:
            await asyncio.shield(listening)
        finally:
            try:
                await self._drain()  # Downloads need the source's connections.
                await cancel(listening)
                await self._drain()  # A source may hand in what it had already taken.
            finally:
                await cancel(announcing, listening, *self._tasks)

    def hand_in(self, inbound: Inbound) -> asyncio.Future[bool]:
        waiting = _Waiting(inbound, asyncio.get_running_loop().create_future())
        matters = self._matters(inbound)
        if len(self._tasks) >= (MOST_WAITING if matters else MOST_WAITING // 2):
            if matters:
                self._log_unstored(inbound, f"{MOST_WAITING:,} others already wait")
            waiting.stored.set_result(False)
            return waiting.stored
        lines = _lines_of(inbound)
        ahead = [self._latest[line] for line in lines if line in self._latest]
        for earlier in ahead:
            earlier.following = inbound
        self._latest.update(dict.fromkeys(lines, waiting))
        task = asyncio.create_task(self._receive(waiting, [earlier.stored for earlier in ahead]))
        self._tasks.add(task)
        task.add_done_callback(lambda task: self._settle(waiting, task))
        return asyncio.shield(waiting.stored)

    @contextmanager
    def serving(self, webhook: Webhook) -> Iterator[None]:
        self.webhook = webhook
        try:
            yield
        finally:
            self.webhook = None

    @contextmanager
    def serving_site(self, site: Site) -> Iterator[None]:
        self.site = site
        try:
            yield
        finally:
            self.site = None

    async def lead(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        await self._lease.lead(work)

    async def cursors(self) -> dict[str, str]:
        return await self._patiently(lambda: self._store.sources.cursors(self._account))

    async def save_cursor(self, name: str, value: str | None) -> None:
        await self._patiently(lambda: self._store.sources.save_cursor(self._account, name, value))

    async def allows(self, sender: str, chat: Address | None = None) -> bool:
        return await self._patiently(lambda: self._gate.allows(sender, chat))

    async def admits(self, sender: Person, chat: Address) -> bool:
        verdict = await self._patiently(lambda: self._gate.judge(sender.id, chat))
        if verdict is Verdict.UNLISTED:
            await self._patiently(lambda: self._gate.note_refused(sender, chat))
        return verdict is Verdict.ALLOWED

    async def notify(self, chat: Address, text: str, key: str) -> None:
        await self._patiently(lambda: self._store.intake.notify(chat, text, key))

    async def _announce_users(self) -> None:
        """Tells the agents who may ask, so that they leave a removed person's waiting question."""
        users = self._gate.allowed_users
        await self._patiently(lambda: self._store.sources.announce_users(self._account, users))
        await self._patiently(lambda: self._store.access.prepare_for_outage(self._account))

    async def _drain(self) -> None:
        """Takes a moment to store what waits, since some platforms send nothing twice."""
        with suppress(TimeoutError):
            async with asyncio.timeout(CLOSING_SECONDS):
                while self._tasks:
                    await asyncio.wait(self._tasks)
        await cancel(*self._tasks)

    async def _receive(self, waiting: _Waiting, ahead: list[asyncio.Future[bool]]) -> None:
        if ahead:
            await asyncio.wait(ahead)
        inbound = waiting.inbound
        try:
            await self._admission.receive(inbound, lambda: waiting.following)
        except Closed:
            raise
        except Exception as error:  # It would fail again. The error's text may quote the message.
            self._log_unstored(inbound, f"it raised {type(error).__name__}")
            if isinstance(inbound, Message) and self._matters(inbound):
                with suppress(InvalidInput):  # The fault may be in the message's key.
                    await self.notify(inbound.chat, BROKEN, inbound.key or inbound.id)

    def _settle(self, waiting: _Waiting, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        for line in _lines_of(waiting.inbound):
            if self._latest.get(line) is waiting:
                del self._latest[line]
        is_stored = not (task.cancelled() or task.exception())
        if not is_stored:
            self._log_unstored(waiting.inbound, "ingress has stopped")
        waiting.stored.set_result(is_stored)

    def _matters(self, inbound: Inbound) -> bool:
        if isinstance(inbound, Press):
            return True
        message = inbound.message if isinstance(inbound, Edit) else inbound
        return message.addressed is not Addressed.NOT and self._gate.expects(message.sender.id)

    def _log_unstored(self, inbound: Inbound, why: str) -> None:
        heard = inbound.message if isinstance(inbound, Edit) else inbound
        what = "a press" if isinstance(heard, Press) else f"message {heard.id}"
        log.error("%s: did not store %s in %s: %s", self._account, what, heard.chat, why)


def _lines_of(inbound: Inbound) -> list[Hashable]:
    """The lines in which it waits. A press stands in none, since it must be answered in time."""
    match inbound:
        case Press():
            return []
        case Edit(message):
            return [message.chat]
        case Message(starts_thread=True):  # It may be the rest of what started another thread.
            return [inbound.chat, (inbound.chat.room, inbound.sender.id)]
        case _:
            return [inbound.chat]

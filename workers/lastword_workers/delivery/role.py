"""The delivery role: claims chats that are due, and gives each an owner."""

import asyncio
import logging
import time
from contextlib import suppress

from lastword_shared.errors import Unavailable
from lastword_shared.protocol.address import API
from lastword_shared.runtime import logs, metrics
from lastword_shared.runtime.role import Role, cancel
from lastword_shared.seam.adapter import Adapter
from lastword_shared.seam.platform import Catalog
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.chats import DOORBELL, Lease
from lastword_shared.store.link import RENEW_SECONDS
from lastword_workers.delivery.nowhere import LOOK_AGAIN_SECONDS, Absences, Followed
from lastword_workers.delivery.owner import Owner

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
CLAIM_AT_ONCE = 50
DRAIN_SECONDS = 20
CATCH_UP_SECONDS = 10


class Delivery(Role):
    name = "delivery"

    def __init__(self, store: Store, settings: Settings, catalog: Catalog) -> None:
        super().__init__()
        self._store, self._settings = store, settings
        self._adapters: dict[str, Adapter] = {API: Followed()} | {
            name: catalog.open_adapter(account) for name, account in settings.all_accounts().items()
        }
        self._absences = Absences()
        self._tasks: dict[Owner, asyncio.Task[None]] = {}
        self._by_chat: dict[str, Owner] = {}
        self._doorbell = asyncio.Event()
        self._takes_more = True
        self._shed_at = 0.0

    async def run(self) -> None:
        renewing = asyncio.create_task(self._renew())
        renewing.add_done_callback(lambda _: self.stopping.set())
        try:
            await self.keep_claiming(self._claim, self._doorbell, self._listen())
            if renewing.done():
                renewing.result()
            for owner in self._tasks:
                owner.hand_over()
            if self._tasks:
                await asyncio.wait(self._tasks.values(), timeout=DRAIN_SECONDS)
        finally:
            await cancel(renewing, *self._tasks.values())
            for adapter in self._adapters.values():
                await adapter.close()

    async def catch_up(self) -> None:
        """Delivers the answers that the agent beside it has just finished."""
        deadline = time.monotonic() + CATCH_UP_SECONDS
        while time.monotonic() < deadline:
            await asyncio.sleep(0.1)
            if not any(owner.lineup.has_a_final for owner in self._tasks):
                return

    async def _claim(self) -> float:
        """Returns how long to wait before the next claim."""
        room = self._settings.delivery.max_chats - len(self._tasks)
        try:
            claim = await self._store.chats.claim(
                min(room, CLAIM_AT_ONCE), len(self._tasks), self._adapters
            )
        except Unavailable:
            return POLL_SECONDS
        for lease in claim.leases:
            self._own(lease)
        has_room = room > len(claim.leases)
        self._takes_more = has_room and not claim.crowded
        if claim.surplus and time.monotonic() > self._shed_at + 2:
            self._shed_at = time.monotonic()
            for owner in list(self._tasks)[-claim.surplus :]:
                owner.hand_over()
        return min(max(claim.next_in, 0), POLL_SECONDS) if has_room else POLL_SECONDS / 5

    def _own(self, lease: Lease) -> None:
        if lease.taken_over:
            metrics.TAKEOVERS.labels(self.name).inc()
        account = lease.chat.partition(":")[0]
        adapter = self._adapters.get(account) or self._absences.adapter_for(account)
        owner = self._by_chat[lease.chat] = Owner(
            self._store, self._settings, adapter, lease, self._tasks
        )
        if account not in self._adapters:  # A worker that has it may start at any moment.
            asyncio.get_running_loop().call_later(LOOK_AGAIN_SECONDS, owner.hand_over)
        self._tasks[owner] = asyncio.create_task(self._run(owner))

    async def _run(self, owner: Owner) -> None:
        chat = owner.lease.chat
        with logs.about(chat=chat):
            try:
                await owner.run()
            except Exception:
                log.exception("the chat's owner failed; its lease will lapse")
            finally:
                del self._tasks[owner]
                if self._by_chat.get(chat) is owner:
                    del self._by_chat[chat]

    async def _listen(self) -> None:
        while True:
            try:
                rung = await self._store.chats.listen(doorbell=self._takes_more)
            except Unavailable:
                await asyncio.sleep(POLL_SECONDS)
                continue
            if rung == DOORBELL:
                self._doorbell.set()
            elif rung and (owner := self._by_chat.get(rung)):
                owner.bell.set()

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            if held := dict(self._by_chat):
                with suppress(Unavailable):
                    for chat in await self._store.chats.renew([o.lease for o in held.values()]):
                        held[chat].bell.set()  # its next read tells it

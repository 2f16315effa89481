"""The delivery role: claims chats that are due, and gives each an owner."""

import asyncio
import logging
from contextlib import suppress

from lastword_shared import clock
from lastword_shared.errors import Unavailable
from lastword_shared.model.address import API, TERMINAL, Address
from lastword_shared.platform.catalog import Catalog
from lastword_shared.redis.lifelines import Lifelines
from lastword_shared.redis.link import RENEW_SECONDS, Link
from lastword_shared.redis.scripts import LEASE_SECONDS
from lastword_shared.runtime.fairness import ReservedSlots
from lastword_shared.runtime.registry import Registry
from lastword_shared.runtime.role import POLL_SECONDS, ClaimScheduler, Role
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.delivery.chats import Lease
from lastword_shared.tasks import cancel
from lastword_shared.telemetry import logs, metrics
from .adapters import AdapterHandle, Adapters
from .owner import Owner

log = logging.getLogger(__name__)

CLAIM_AT_ONCE = 50
DRAIN_SECONDS = 20
CATCH_UP_SECONDS = 10


class Delivery(Role):
    name = "delivery"

    def __init__(self, store: Store, settings: Settings, catalog: Catalog) -> None:
        super().__init__()
        self._store, self._settings = store, settings
        self._registry = Registry(store, settings, catalog)
        self._adapters = Adapters(self._registry)
        self._handles: dict[Owner, AdapterHandle] = {}
        self._tasks: dict[Owner, asyncio.Task[None]] = {}
        self._by_chat: dict[str, Owner] = {}
        self._by_shard: list[dict[Owner, None]] = [{} for _ in store.shards]
        self._claiming = ClaimScheduler(len(store.shards), self._claim, self._room, CLAIM_AT_ONCE)
        # It is less than the tenth that owners keep for people, or they would never make room.
        self._shares = ReservedSlots(settings.delivery.max_chats, settings.delivery.max_chats // 20)
        self._crowded: set[int] = set()
        self._shed_at = [0.0 for _ in store.shards]

    async def run(self) -> None:
        renewing = asyncio.create_task(self._renew())
        renewing.add_done_callback(lambda _: self.stopping.set())
        following = asyncio.create_task(self._registry.follow())
        watching = asyncio.create_task(Lifelines(self._store.shards, self._claiming.ring).run())
        try:
            await self._claiming.run(self, self._store.shards.bells.keep_listening(self._listen))
            if renewing.done():
                renewing.result()
            for owner in self._tasks:
                owner.hand_over()
            if self._tasks:
                await asyncio.wait(self._tasks.values(), timeout=DRAIN_SECONDS)
        finally:
            await cancel(renewing, following, watching, *self._tasks.values())
            await self._adapters.close()

    async def catch_up(self) -> None:
        """Delivers the answers that the agent beside it has just finished."""
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(CATCH_UP_SECONDS):
                while True:
                    await asyncio.sleep(0.1)
                    if not await self._holds_a_final():
                        return

    async def _holds_a_final(self) -> bool:
        """An owner may not have read its final yet, so Redis has the last say."""
        if any(owner.queue.has_a_final for owner in self._tasks):
            return True
        for chat in list(self._by_chat):
            for turn in await self._store.intake.open_turns(Address.parse(chat)):
                if await self._store.turns.state(turn) == "finished":
                    return True
        return False

    def _room(self) -> int:
        return self._shares.room(len(self._tasks))

    def _passed_over(self) -> tuple[str, ...]:
        """The accounts that have their share. A fleet's only account may have every place."""
        if len(self._registry.accounts) < 2:
            return ()
        holders = (handle.account for handle in self._handles.values())
        return self._shares.passed_over(len(self._tasks), holders)

    async def _claim(self, shard: int, limit: int) -> float:
        """Claims a shard's due chats, and returns the seconds until the next claim. Workers even
        out their loads in each shard, which evens out the whole.
        """
        held = self._by_shard[shard]
        claim = await self._store.chats.claim(
            limit, len(held), self._adapters.names, shard=shard, passed_over=self._passed_over()
        )
        for lease in claim.leases:
            with suppress(Unavailable, TimeoutError):  # The lease lapses, and is claimed again.
                self._own(lease, shard, await self._adapters.acquire(lease.chat))
        self._crowded = self._crowded | {shard} if claim.crowded else self._crowded - {shard}
        if claim.surplus and clock.monotonic() > self._shed_at[shard] + 2:
            self._shed_at[shard] = clock.monotonic()
            for owner in list(held)[-claim.surplus :]:
                owner.hand_over()
        if not held and claim.next_in >= LEASE_SECONDS and not self._passed_over():
            return self._claiming.quiet_seconds
        return min(max(claim.next_in, 0 if self._room() > 0 else POLL_SECONDS / 5), POLL_SECONDS)

    def _own(self, lease: Lease, shard: int, handle: AdapterHandle) -> None:
        if lease.taken_over:
            metrics.TAKEOVERS.labels(self.name).inc()
        owner = Owner(self._store, self._settings, handle.adapter, lease, self._tasks, handle.voice)
        self._by_chat[lease.chat], self._handles[owner] = owner, handle
        self._by_shard[shard][owner] = None
        self._tasks[owner] = asyncio.create_task(self._run(owner, shard))

    async def _run(self, owner: Owner, shard: int) -> None:
        chat = owner.lease.chat
        with logs.about(chat=chat):
            try:
                await owner.run()
            except Exception:
                log.exception("the chat's owner failed; its lease will lapse")
            finally:
                del self._tasks[owner], self._by_shard[shard][owner]
                self._adapters.release(self._handles.pop(owner))
                if self._by_chat.get(chat) is owner:
                    del self._by_chat[chat]

    async def _listen(self, bell_shard: Link) -> None:
        has_room = self._room() > 0 and not self._passed_over()
        takes_more = has_room and len(self._crowded) < len(self._by_shard)
        match await self._store.chats.listen(bell_shard, doorbell=takes_more):
            case int(shard):
                self._claiming.ring(shard)
            case str(chat) if owner := self._by_chat.get(chat):
                owner.bell.set()

    async def _renew(self) -> None:
        """No shard waits for another's answer, and they all renew at the same moment."""
        renewals: dict[int, asyncio.Task[None]] = {}
        try:
            while True:
                await asyncio.sleep(RENEW_SECONDS)
                for shard in [shard for shard, task in renewals.items() if task.done()]:
                    renewals.pop(shard).result()
                for shard, owners in enumerate(self._by_shard):
                    if owners and shard not in renewals:
                        renewals[shard] = asyncio.create_task(self._renew_leases(list(owners)))
                await self._end_handles()
                metrics.drop_accounts(but={API, TERMINAL, *self._registry.accounts})
        finally:
            await cancel(*renewals.values())

    async def _end_handles(self) -> None:
        """A chat whose account has changed goes to a new owner, which gets the new adapter."""
        for owner, handle in self._handles.items():
            if self._adapters.is_over(handle):
                owner.hand_over()
        await self._adapters.close_idle()

    async def _renew_leases(self, owners: list[Owner]) -> None:
        held = {owner.lease.chat: owner for owner in owners}  # A chat's latest owner counts.
        with suppress(Unavailable):
            for chat in await self._store.chats.renew([owner.lease for owner in held.values()]):
                held[chat].bell.set()  # Its next read tells it.

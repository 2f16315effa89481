"""Tells the fleet what one process's roles stand for: their retention, and their accounts' bots."""

import asyncio
from collections.abc import Collection

from lastword_shared import codec
from lastword_shared.accounts.names import claim_name
from lastword_shared.runtime.role import cancel
from lastword_shared.seam.platform import Catalog
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.bots import bots_of, claim_bots, identify_bot
from lastword_shared.store.identities import Identity
from lastword_shared.store.outage import patiently
from lastword_shared.store.retention import Retention

REPEAT_SECONDS = 60
"""The retention is announced again this often, in case Redis has lost it."""
ASK_AGAIN_SECONDS = 10


class Announcer:
    """Any method raises `SettingsError` if an account's name belongs to another bot."""

    def __init__(
        self, store: Store, settings: Settings, roles: Collection[str], catalog: Catalog
    ) -> None:
        self._store, self._roles, self._catalog = store, roles, catalog
        self._retention = Retention(store.shards, settings)
        self._serves_accounts = not {"ingress", "delivery"}.isdisjoint(roles)
        self._accounts = settings.all_accounts() if self._serves_accounts else {}
        self._bots = bots_of(settings)
        self._unanswered: set[str] = set()
        """The platforms of these accounts have yet to say which bot each is."""
        self._unconfirmed = store.accounts.unconfirmed
        self._unconfirmed.update(self._accounts)
        for link in store.shards:
            link.is_role = True

    async def identify_bots(self) -> None:
        await asyncio.gather(*map(self._identify, self._accounts))

    async def announce(self) -> None:
        await self._claim_names()
        await self._retention.announce(self._roles)

    async def keep_announcing(self) -> None:
        """Catches up on what Redis or a platform was away for, until it is cancelled."""
        repeating = asyncio.create_task(self._repeat_retention())
        try:
            await self._catch_up()
            await repeating
        finally:
            await cancel(repeating)

    async def hold_bots(self) -> None:
        """Keeps other bots out for one lease, and restores an identity that was erased."""
        if self._serves_accounts:
            confirmed = self._accounts.keys() - self._unconfirmed
            identities = {name: codec.dump(self._identity(name)) for name in confirmed}
            await claim_bots(self._store.shards, self._bots, hold=True, identities=identities)

    async def _repeat_retention(self) -> None:
        while True:
            has_reached_all = await patiently(lambda: self._retention.announce(self._roles))
            await asyncio.sleep(REPEAT_SECONDS if has_reached_all else 1)

    async def _catch_up(self) -> None:
        pause = 1
        while True:
            if self._unconfirmed:
                await patiently(self._claim_names)
            if not self._unanswered:
                return
            await asyncio.sleep(pause)
            await asyncio.gather(*map(self._identify, list(self._unanswered)))
            pause = min(2 * pause, ASK_AGAIN_SECONDS)

    async def _identify(self, name: str) -> None:
        bot = await identify_bot(self._accounts[name], self._catalog)
        self._unanswered.discard(name)
        if bot is None:
            self._unanswered.add(name)
        elif bot:
            self._bots[name] = bot
            self._unconfirmed.add(name)

    async def _claim_names(self) -> None:
        await claim_bots(self._store.shards, self._bots, hold=self._serves_accounts)
        for name in sorted(self._unconfirmed):
            await claim_name(self._store, name, self._identity(name))
            self._unconfirmed.discard(name)

    def _identity(self, name: str) -> Identity:
        account = self._accounts[name]
        return Identity("settings", account.platform, self._bots.get(name, ""), account.agent)

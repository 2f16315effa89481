"""The accounts that exist now: those in the settings, and those that were added at run time."""

import asyncio
import logging
from contextlib import suppress

import orjson

from lastword_shared.accounts.reading import read_account
from lastword_shared.errors import LastwordError, NotFound, Unavailable
from lastword_shared.seam.platform import Catalog
from lastword_shared.settings import Settings
from lastword_shared.settings.accounts import Account
from lastword_shared.store import Store
from lastword_shared.store.accounts import AccountRecord
from lastword_shared.store.refresher import Refresher

log = logging.getLogger(__name__)

FOLLOW_SECONDS = 0.5


class Registry:
    def __init__(self, store: Store, settings: Settings, catalog: Catalog) -> None:
        self.store, self.settings, self.catalog = store, settings, catalog
        self.configured = settings.all_accounts()
        self.accounts = dict(self.configured)
        """An account stays the same object for as long as its settings are the same."""
        self.unreadable: dict[str, str] = {}
        """Why this process cannot read an account's latest settings, by its name."""
        self.bots: dict[str, str] = {}
        """It has a digest of the bot of each account that was added at run time."""
        self.changed = asyncio.Event()
        """It is set after each change to `accounts`. The one who follows them clears it."""
        self._revision = ""
        self._revisions: dict[str, str] = {}
        self._refresher = Refresher(self._read)

    def get(self, name: str) -> Account:
        if account := self.accounts.get(name):
            return account
        if why := self.unreadable.get(name):
            raise NotFound(f"the account {name} cannot be read: {why}")
        advice = "see `lastword accounts list`"
        if not self.settings.secret_key:
            advice += ", and set LASTWORD_SECRET_KEY if it was added at run time"
        raise NotFound(f"there is no account named {name[:40]!r}: {advice}")

    async def refresh(self) -> None:
        """Returns once it has every change that was made before the call."""
        if self.settings.secret_key:
            await self._refresher.refresh()

    async def follow(self) -> None:
        """Keeps up with the changes until it is cancelled. That costs one GET each time."""
        try:
            while True:
                with suppress(Unavailable):
                    await self.refresh()
                await asyncio.sleep(FOLLOW_SECONDS)
        finally:
            await self._refresher.close()

    def open(self, name: str, record: AccountRecord) -> Account:
        from lastword_shared.accounts.sealing import unseal  # Most fleets never need its library.

        given = orjson.loads(unseal(self.settings, name, record.sealed))
        return read_account(self.catalog, name, given)

    async def _read(self) -> None:
        if (revision := await self.store.accounts.revision()) == self._revision:
            return
        revisions = await self.store.accounts.revisions()
        names = [name for name, at in revisions.items() if at != self._revisions.get(name)]
        for name, record in (await self.store.accounts.get_all(names)).items():
            self._take(name, record)
            await asyncio.sleep(0)  # A thousand accounts must not hold up a chat.
        # The routing keeps a removed account's agent, for the questions that still wait.
        for name in self._revisions.keys() - revisions.keys() - self.configured.keys():
            self.accounts.pop(name, None)
            self.unreadable.pop(name, None)
            self.bots.pop(name, None)
        self._revision, self._revisions = revision, revisions
        self.changed.set()

    def _take(self, name: str, record: AccountRecord) -> None:
        """An account that cannot be read goes on as it was, if this process knew it."""
        if name in self.configured:
            return log.warning("%s is in the settings, so its run-time namesake is ignored", name)
        self.store.routing.accounts[name], self.bots[name] = record.agent, record.bot
        try:
            account = self.open(name, record)
        except LastwordError as error:
            self.unreadable[name] = str(error)
            return log.error("the account %s cannot be read: %s", name, error)
        self.unreadable.pop(name, None)
        if account != self.accounts.get(name):
            self.accounts[name] = account

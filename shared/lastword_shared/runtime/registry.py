"""The accounts that exist now: those in the settings, and those that were added at run time.

Passes a name from one account to the next, which must find nothing of the first. Only `erase_name`
destroys data. Any other way to a name that still holds some is refused.
"""

import asyncio
import base64
import logging
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import orjson
from pydantic import SecretStr, ValidationError

from lastword_shared.errors import (
    Conflict,
    Disabled,
    InvalidInput,
    LastwordError,
    NotFound,
    SettingsError,
    Unavailable,
    describe_invalid,
)
from lastword_shared.model.address import ACCOUNT_PATTERN, API, TERMINAL
from lastword_shared.platform.catalog import Catalog
from lastword_shared.settings import Settings, secrets_of
from lastword_shared.settings.accounts import Account
from lastword_shared.store import Store
from lastword_shared.store.people.accounts import AccountRecord, Identity
from lastword_shared.store.people.erasure import forget_account
from lastword_shared.tasks import SingleFlight
from lastword_shared.telemetry import logs

# The library takes 9 MB, so only a process that meets a sealed account imports it.
if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

log = logging.getLogger(__name__)

_NONCE_BYTES = 12


def require_key(settings: Settings) -> SecretStr:
    if not settings.secret_key:
        raise Disabled(
            "accounts at run time are closed: set LASTWORD_SECRET_KEY, for example to the output "
            "of `openssl rand -base64 32`"
        )
    return settings.secret_key


def seal(settings: Settings, name: str, text: str) -> str:
    """The result opens under this name only, so it cannot be moved to another account."""
    nonce = os.urandom(_NONCE_BYTES)
    sealed = _cipher(require_key(settings)).encrypt(nonce, text.encode(), name.encode())
    return base64.b64encode(nonce + sealed).decode()


def unseal(settings: Settings, name: str, sealed: str) -> str:
    from cryptography.exceptions import InvalidTag

    for key in filter(None, (require_key(settings), settings.spare_secret_key)):
        with suppress(InvalidTag, ValueError):
            data = base64.b64decode(sealed)
            nonce, rest = data[:_NONCE_BYTES], data[_NONCE_BYTES:]
            return _cipher(key).decrypt(nonce, rest, name.encode()).decode()
    raise SettingsError(
        "it was sealed with another key, or has been altered: set the key that sealed it as "
        "LASTWORD_SPARE_SECRET_KEY, or add the account again"
    )


@cache
def _cipher(key: SecretStr) -> "AESGCM":
    """The key's text may be a phrase that someone chose, so each guess at it is made costly."""
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM
    from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

    derivation = Scrypt(salt=b"lastword accounts", length=32, n=2**15, r=8, p=1)
    return AESGCM(derivation.derive(key.get_secret_value().encode(errors="surrogateescape")))


SETTINGS_BYTES = 32_000


def check_name(name: str) -> None:
    if not re.fullmatch(ACCOUNT_PATTERN, name):
        raise InvalidInput(
            "an account's name is a lower-case letter, then up to 31 more, digits, _ or -"
        )
    if name in (TERMINAL, API):
        raise InvalidInput(f"the name {name} is reserved; give the account another")


def read_account(catalog: Catalog, name: str, given: object) -> Account:
    """From here on, this process keeps the account's secrets out of its log."""
    if not isinstance(given, Mapping):
        raise InvalidInput(
            'the settings must be an object, such as {"platform": ..., "token": ...}'
        )
    platform = given.get("platform", name)
    if not (isinstance(platform, str) and platform in catalog.settings):
        raise InvalidInput(f"platform: must be one of {', '.join(catalog.settings)}")
    try:
        account = catalog.settings[platform].model_validate(given)
    except ValidationError as error:
        raise InvalidInput(describe_invalid(error, "the account", "setting")) from None
    logs.hide(secrets_of(account))
    for setting, value in account:
        if isinstance(value, Path):
            raise InvalidInput(
                f"{setting}: names a file on the workers' machines, so only an account in the "
                "settings may have it"
            )
    return account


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
        self._refresher = SingleFlight(self._read)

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


NOTICE_SECONDS = 2 * FOLLOW_SECONDS
"""By then every replica has noticed that an account was removed, and takes nothing for it."""

TAKEN = (
    "the name {name} still holds the data of {holder}: give this account another name, or erase "
    "that data with `lastword accounts erase {name}`, or, if this is the same customer, run "
    "`lastword accounts keep {name}`"
)


async def clear_name(store: Store, name: str, identity: Identity) -> None:
    """Makes way for an account that is added at run time, or raises `Conflict`."""
    earlier = await store.identities.get(name)
    if not (earlier and identity.continues(earlier)):
        if await _holds_data(store, name):
            raise Conflict(TAKEN.format(name=name, holder=_holder(earlier)))
        if earlier:  # Its messages may still be on their way.
            await erase_name(store, name)
    await _read_afresh(store, name, identity, earlier)


async def claim_name(store: Store, name: str, identity: Identity) -> None:
    """Records an account of the settings under its name, or raises `SettingsError`.

    Data that has no identity is taken to be its own, as it is after an upgrade.
    """
    identities = store.identities
    earlier = await identities.get(name)
    if earlier and not identity.continues(earlier):
        is_taken = earlier.origin == "run time" or await _holds_data(store, name)
        if await identities.get(name) != earlier:  # Another replica was first, and is at work.
            return await claim_name(store, name, identity)
        if is_taken:
            raise SettingsError(TAKEN.format(name=name, holder=_holder(earlier)))
        await identities.release(name)
    elif earlier and not identity.bot and earlier.platform == identity.platform:
        if earlier.is_kept and earlier.bot:  # It stays open until the platform names the new bot.
            return None
        identity = replace(identity, bot=earlier.bot)
    if identity != earlier:
        if earlier:
            await _read_afresh(store, name, identity, earlier)
        await identities.put(name, identity)


async def erase_name(store: Store, name: str) -> bool:
    """Erases all that an account has stored. Tells whether there was one to remove first."""
    identities, was_removed = store.identities, await store.accounts.remove(name)
    if (identity := await identities.get(name)) and identity.origin == "removed":
        await asyncio.sleep(NOTICE_SECONDS)
    await forget_account(store, name)
    await store.usage.forget_account(name)
    await identities.release(name)  # It goes last, so that a crash leaves the name closed.
    log.info("the account %s was erased", name)
    return was_removed


async def _holds_data(store: Store, name: str) -> bool:
    return await store.identities.has_data(name) or bool(await store.usage.days_of(name))


async def _read_afresh(
    store: Store, name: str, identity: Identity, earlier: Identity | None
) -> None:
    """Another bot must not read on from where the last one was, even if it keeps the chats."""
    if not (earlier and identity.continues(replace(earlier, is_kept=False))):
        await store.sources.forget_cursors(name)


def _holder(earlier: Identity | None) -> str:
    return "another bot" if earlier and earlier.platform else "an earlier account"

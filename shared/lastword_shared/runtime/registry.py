"""The accounts that exist now: those in the settings, and the sealed ones added at run time."""

import asyncio
import logging
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import orjson
from pydantic import ValidationError

from lastword_shared.codec import Json
from lastword_shared.errors import (
    InvalidInput,
    LastwordError,
    NotFound,
    Unavailable,
    describe_invalid,
)
from lastword_shared.model.address import API, TERMINAL
from lastword_shared.platform.catalog import Catalog
from lastword_shared.settings import Settings, secrets_of
from lastword_shared.settings.accounts import Account
from lastword_shared.settings.fields import Section
from lastword_shared.settings.guard import Guard
from lastword_shared.settings.sealing import seal, unseal
from lastword_shared.settings.terms import Terms, TermsSettings
from lastword_shared.store import Store
from lastword_shared.store.people.accounts import AccountRecord
from lastword_shared.tasks import SingleFlight
from . import added_secrets

log = logging.getLogger(__name__)
S = TypeVar("S", bound=Section)

SETTINGS_BYTES = 32_000


class Given(NamedTuple):
    """An account's settings as they were given, which is how they are sealed."""

    settings: Json
    operator: Json | None = None
    """If a narrow token gave the settings, these are the terms that the operator had set."""

    @classmethod
    def unsealed(cls, settings: Settings, name: str, record: AccountRecord) -> Self:
        given = orjson.loads(unseal(settings, name, record.sealed))
        return cls(given, given.pop("operator", None))

    def sealed(self, settings: Settings, name: str) -> str:
        beside = {} if self.operator is None else {"operator": self.operator}
        return seal(settings, name, orjson.dumps(self.settings | beside).decode())

    @property
    def operators_terms(self) -> Json:
        return _terms_in(self.settings) if self.operator is None else self.operator

    def read_terms(self, settings: Settings, name: str) -> Terms:
        """Reads only what an agent worker needs, which need not know the platform."""
        operator = _read(TermsSettings, self.operators_terms)
        if self.operator is None:
            return Terms(operator)
        token = _read(TermsSettings, _terms_in(self.settings), customer=name)
        return Terms(operator, token, Guard(settings.private_addresses))

    def read_account(self, settings: Settings, catalog: Catalog, name: str) -> Account:
        platform = self.settings.get("platform", name)
        if not (isinstance(platform, str) and platform in catalog.settings):
            raise InvalidInput(f"platform: must be one of {', '.join(catalog.settings)}")
        customer = None if self.operator is None else name
        account = _read(catalog.settings[platform], self.settings, customer)
        for setting, value in account:
            if isinstance(value, Path):
                raise InvalidInput(
                    f"{setting}: names a file on the workers' machines, so only an account in the "
                    "settings may have it"
                )
        if self.operator is None:
            return account
        operator = _read(TermsSettings, self.operator)
        return account.under(operator, Guard(settings.private_addresses))


def _terms_in(settings: Json) -> Json:
    return {name: value for name, value in settings.items() if name in TermsSettings.model_fields}


def _read(kind: type[S], given: Json, customer: str | None = None) -> S:
    """Validates settings, whose secrets this process masks from here on.

    `customer` names the account if a narrow token gave them.
    """
    try:
        section = kind.model_validate(given)
    except ValidationError as error:
        raise InvalidInput(describe_invalid(error, "the account", "setting")) from None
    added_secrets.learn(secrets_of(section), customer)
    return section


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
        self._revision: str | None = None
        self._revisions: dict[str, str] = {}
        self._refresher = SingleFlight(self._read)

    @property
    def is_complete(self) -> bool:
        """False until Redis has first said which accounts were added at run time."""
        return not self.settings.secret_key or self._revision is not None

    def get(self, name: str) -> Account:
        if account := self.accounts.get(name):
            return account
        if why := self.unreadable.get(name):
            raise NotFound(f"the account {name} cannot be read: {why}")
        advice = "see `lastword accounts list`"
        if not self.settings.secret_key:
            advice += ", and set LASTWORD_SECRET_KEY if it was added at run time"
        raise NotFound(f"there is no account named {name[:40]!r}: {advice}")

    async def find_chat(self, typed: str) -> str:
        """The name that a chat is stored under. Its account may have only just been added."""
        name, colon, rest = typed.partition(":")
        if name not in self.accounts and name not in (API, TERMINAL):
            with suppress(Unavailable):  # The archive can be read without Redis.
                await self.refresh()
        account = self.accounts.get(name)
        return f"{name}:{account.chat_named(rest)}" if account and colon else typed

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
        given = Given.unsealed(self.settings, name, record)
        return given.read_account(self.settings, self.catalog, name)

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

"""Keeps two fleets with different bots from sharing an account's name under one prefix.

Their chats would have the same keys, so one bot's users would get the other's answers.
"""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from hashlib import sha256

from lastword_shared.errors import SettingsError
from lastword_shared.seam.inbound import FetchFailed
from lastword_shared.seam.platform import Catalog
from lastword_shared.settings import Settings
from lastword_shared.settings.accounts import Account
from lastword_shared.store.link import LEASE_SECONDS
from lastword_shared.store.shards import Shards

IDENTIFY_SECONDS = 3


def bots_of(settings: Settings) -> dict[str, str]:
    """Returns a digest of each account's bot, where the settings tell which bot that is."""
    return {
        name: _digest(account, account.identity)
        for name, account in settings.all_accounts().items()
        if account.identity
    }


async def identify_bot(account: Account, catalog: Catalog) -> str | None:
    """Returns a digest of the account's bot, or an empty text if there is no telling which that is.

    It returns None if the platform does not answer, which must not keep a role from the others.
    """
    with suppress(FetchFailed, TimeoutError):
        async with asyncio.timeout(IDENTIFY_SECONDS):
            identity = await catalog.identify(account)
            return _digest(account, identity) if identity else ""
    return None


def _digest(account: Account, identity: str) -> str:
    return sha256(f"{account.platform} {identity}".encode()).hexdigest()[:16]


async def claim_bots(
    shards: Shards,
    bots: Mapping[str, str],
    *,
    hold: bool,
    identities: Mapping[str, str] | None = None,
) -> None:
    """Raises if another bot is served under one of these names.

    It first waits for one lease, in case that bot's processes have only just ended. With `hold`,
    it then keeps other bots out for one lease. Each of `identities` is stored if its name has none.
    """
    give_up_at = time.monotonic() + LEASE_SECONDS + 1
    claim = partial(shards.home.script, "claim_bots", bots=bots, hold=hold, identities=identities)
    while (bots or identities) and (account := await claim()):
        if time.monotonic() > give_up_at:
            raise SettingsError(
                f"another bot runs as the account {account!r} on this Redis: give each fleet a "
                f"prefix of its own (LASTWORD_PREFIX, now {shards.plain_key.prefix!r}), or, to "
                "replace that bot, stop its ingress and delivery first"
            )
        await asyncio.sleep(0.25)

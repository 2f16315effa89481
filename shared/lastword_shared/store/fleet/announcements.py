"""What the roles announce to the fleet: how long they keep things, and which bots they serve.

Programs and commands go by the announced retention, since their own settings may be the defaults.
And two fleets with different bots must not share an account's name under one prefix, or one bot's
users would get the other's answers.
"""

import asyncio
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from typing import Self

from lastword_shared import clock, codec
from lastword_shared.errors import SettingsError
from lastword_shared.platform.catalog import Catalog
from lastword_shared.platform.inbound import FetchFailed
from lastword_shared.redis.scripts import LEASE_SECONDS, ms
from lastword_shared.redis.shards import Shards
from lastword_shared.settings import Settings
from lastword_shared.settings.accounts import Account
from lastword_shared.settings.terms import Caps


@dataclass(frozen=True, slots=True)
class UsageSettings:
    """What the agents count usage by."""

    days: int
    time_zone: str
    person_cap: int | None
    account_cap: int | None

    @classmethod
    def of(cls, settings: Settings) -> Self:
        caps = settings.limits.user_tokens_per_day, settings.limits.account_tokens_per_day
        return cls(settings.usage_days, settings.time_zone, *caps)

    @property
    def caps(self) -> Caps:
        return Caps(user_tokens_per_day=self.person_cap, account_tokens_per_day=self.account_cap)


@dataclass(frozen=True)
class Retention:
    shards: Shards
    settings: Settings

    async def announce(self, roles: Collection[str]) -> bool:
        """Stores these roles' settings in every shard that is there. True if all of them are."""
        if self.settings.is_private:  # All of a terminal's keys have to expire.
            return True
        fields = dict.fromkeys(roles, str(ms(self.settings.retention_seconds)))
        if "agent" in roles:
            fields["usage"] = codec.dump(UsageSettings.of(self.settings))
        words = [word for pair in fields.items() for word in pair]
        told = await self.shards.ask_reachable(
            lambda link: link.command("HSET", link.key("retention"), *words)
        )
        return len(told) == len(self.shards)

    async def of_usage(self) -> UsageSettings:
        """Returns the agents' settings, or this process's own if no agent has ever run."""
        home = self.shards.home
        stored = await home.command("HGET", home.key("retention"), "usage")
        return codec.load(UsageSettings, stored) if stored else UsageSettings.of(self.settings)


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
    give_up_at = clock.monotonic() + LEASE_SECONDS + 1
    claim = partial(shards.home.script, "claim_bots", bots=bots, hold=hold, identities=identities)
    while (bots or identities) and (account := await claim()):
        if clock.monotonic() > give_up_at:
            raise SettingsError(
                f"another bot runs as the account {account!r} on this Redis: give each fleet a "
                f"prefix of its own (LASTWORD_PREFIX, now {shards.plain_key.prefix!r}), or, to "
                "replace that bot, stop its ingress and delivery first"
            )
        await asyncio.sleep(0.25)

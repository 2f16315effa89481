"""The accounts that are added at run time, and whose data lies under each account's name."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from lastword_shared import codec
from lastword_shared.errors import Conflict, LimitExceeded, Unavailable
from lastword_shared.redis import keys
from lastword_shared.redis.link import Link, as_dict
from lastword_shared.redis.scripts import ms
from lastword_shared.redis.shards import Shards
from lastword_shared.settings.accounts import Account
from lastword_shared.settings.terms import is_own_agent


@dataclass(frozen=True, slots=True)
class Identity:
    origin: Literal["settings", "run time", "removed"]
    platform: str = ""
    bot: str = ""
    """It is a digest of which bot this is, where the settings or the platform can tell."""
    agent: str | None = None
    is_kept: bool = False
    """The operator has said that the next account of this name is the same customer."""
    has_terms: bool = False
    """Whether its questions need more of its settings than the name of its agent."""
    is_restricted: bool = False
    """Whether the operator has set terms. It outlasts a removal, so that no token sheds them."""

    @classmethod
    def in_settings(cls, name: str, account: Account, bot: str) -> Self:
        terms = account.terms
        facts = {"has_terms": terms.has_terms, "is_restricted": terms.is_restricted}
        return cls("settings", account.platform, bot, terms.agent_name(name), **facts)

    def continues(self, earlier: "Identity") -> bool:
        """Whether this is the same account, which may therefore find the earlier one's data."""
        if earlier.is_kept:
            return True
        if self.bot and earlier.bot:
            return self.bot == earlier.bot
        return (self.origin, self.platform) == (earlier.origin, earlier.platform)


REMOVED = Identity("removed")


@dataclass(frozen=True)
class Identities:
    shards: Shards

    async def get(self, name: str) -> Identity | None:
        """Returns None for a name that no account is known to have had."""
        stored = await self.shards.home.command("GET", self.shards.home.key("identity", name))
        return codec.load(Identity, stored) if stored else None

    async def put(self, name: str, identity: Identity) -> None:
        home = self.shards.home
        async with home.confirming():
            await home.command("SET", home.key("identity", name), codec.dump(identity))

    async def has_data(self, name: str) -> bool:
        """Whether a chat of this name is stored, or a rule that does not expire."""
        home = self.shards.home
        if await home.command("PTTL", home.key("access", name)) == -1:
            return True
        return any(await self.shards.ask_all(lambda link: _has_chats(link, name)))

    async def release(self, name: str) -> None:
        """Deletes what is kept of the account itself, after which its name is like a new one."""

        async def release_in(link: Link) -> None:
            await asyncio.gather(
                link.command("DEL", *(link.key(k, name) for k in ("users", "parked", "cursors"))),
                link.command("HDEL", link.key("needs_home"), name),
            )

        await self.shards.ask_all(release_in)
        async with self.shards.home.confirming():
            await self.shards.home.script("release_account", name=name)


async def _has_chats(link: Link, account: str) -> bool:
    endings = tuple(pattern.rpartition("{}")[2] for pattern in keys.OF_A_CHAT.values())
    start = link.key("turns", "*").partition("*")[0]
    async for page in link.scan(f"{start}{account}:*"):
        if any(key.endswith(endings) for key in page):
            return True
    return False


MOST_ACCOUNTS = 2000
DRAIN_SECONDS = 300
"""Delivery can use a removed account for this long, for the turns that were already accepted."""
RECORDS_AT_ONCE = 25


@dataclass(frozen=True, slots=True)
class AccountRecord:
    """What is not sealed is no secret, so that a role without the key can read it."""

    platform: str
    agent: str | None
    sealed: str = field(repr=False)
    bot: str = ""
    """It is a digest of which bot this is, where the settings or the platform can tell."""
    has_terms: bool = False
    is_restricted: bool = False

    @property
    def identity(self) -> Identity:
        # Only the operator can have named an agent, also in a record from before there were terms.
        is_restricted = self.is_restricted or bool(self.agent and not is_own_agent(self.agent))
        facts = {"has_terms": self.has_terms, "is_restricted": is_restricted}
        return Identity("run time", self.platform, self.bot, self.agent, **facts)


@dataclass(frozen=True)
class Accounts:
    link: Link
    unconfirmed: set[str] = field(default_factory=set)
    """This process has these in its settings, and has yet to learn whose data their names hold."""

    def check_confirmed(self, name: str) -> None:
        if name in self.unconfirmed:
            raise Unavailable(f"Redis is unavailable: it has not confirmed the account {name} yet")

    async def revision(self) -> str:
        """It is different after any change to any account."""
        return str(await self.link.command("GET", self.link.key("revision")) or "")

    async def revisions(self) -> dict[str, str]:
        """The revision of each account's last change, by name."""
        return as_dict(
            await self.link.command("ZRANGE", self.link.key("accounts"), 0, -1, "WITHSCORES")
        )

    async def get(self, name: str) -> AccountRecord | None:
        return _record(await self.link.command("GET", self.link.key("account", name)))

    async def get_all(self, names: Sequence[str]) -> dict[str, AccountRecord]:
        records = []
        for start in range(0, len(names), RECORDS_AT_ONCE):
            records += await asyncio.gather(*map(self.get, names[start : start + RECORDS_AT_ONCE]))
        return {name: record for name, record in zip(names, records, strict=True) if record}

    async def get_removed(self, name: str) -> tuple[AccountRecord | None, float]:
        """An account that was removed lately, and the seconds until it is erased."""
        key, command = self.link.key("removed", name), self.link.command
        stored, left = await asyncio.gather(command("GET", key), command("PTTL", key))
        return _record(stored), max(left, 0) / 1000

    async def put(self, name: str, record: AccountRecord, replaces: str | None = None) -> bool:
        """True if the account is new. With `replaces`, it must have those sealed settings now, or
        else be absent if that is empty."""
        verdict = await self.link.admit(
            "put_account",
            name=name,
            record=codec.dump(record),
            identity=codec.dump(record.identity),
            most=MOST_ACCOUNTS,
            replaces=replaces,
        )
        if verdict == "stale":
            raise Conflict(f"the account {name} has just been changed: try again")
        if verdict == "taken":
            raise Conflict(f"another bot has just taken the name {name}")
        if verdict == "full":
            raise LimitExceeded(f"a fleet may have {MOST_ACCOUNTS:,} accounts at run time")
        return bool(verdict == "added")

    async def swap(self, name: str, old: AccountRecord, new: AccountRecord) -> bool:
        """False if the account has been changed or removed since `old` was read."""
        change = {"name": name, "record": codec.dump(new), "replaces": old.sealed}
        return bool(await self.link.admit("put_account", **change) == "changed")

    async def remove(self, name: str) -> bool:
        """False if there is no such account."""
        record = await self.get(name)
        left = replace(REMOVED, is_restricted=bool(record and record.identity.is_restricted))
        async with self.link.confirming():
            removed = await self.link.script(
                "remove_account", name=name, drain=ms(DRAIN_SECONDS), identity=codec.dump(left)
            )
        return bool(removed)


def _record(stored: str | None) -> AccountRecord | None:
    try:
        return codec.load(AccountRecord, stored) if stored else None
    except ValueError:  # No key opens this, so the damage is reported for this account alone.
        return AccountRecord("unknown", None, "", has_terms=True, is_restricted=True)

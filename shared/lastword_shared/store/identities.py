"""Whose data lies under an account's name. The name alone does not tell, as it can be reused."""

import asyncio
from dataclasses import dataclass
from typing import Literal

from lastword_shared import codec
from lastword_shared.store import keys
from lastword_shared.store.link import Link
from lastword_shared.store.shards import Shards


@dataclass(frozen=True, slots=True)
class Identity:
    origin: Literal["settings", "run time", "removed"]
    platform: str = ""
    bot: str = ""
    """It is a digest of which bot this is, where the settings or the platform can tell."""
    agent: str | None = None
    is_kept: bool = False
    """The operator has said that the next account of this name is the same customer."""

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
        stored = await self.shards.home.script("read_identity", name=name)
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

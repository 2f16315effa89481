"""What ingress keeps for an account: how far it has read, and who may ask."""

from collections.abc import Collection
from dataclasses import dataclass

from lastword_shared import codec
from lastword_shared.store.link import as_dict
from lastword_shared.store.shards import Shards


@dataclass(frozen=True)
class Sources:
    shards: Shards

    async def cursors(self, account: str) -> dict[str, str]:
        link = self.shards.of_account(account)
        return as_dict(await link.command("HGETALL", link.key("cursors", account)))

    async def save_cursor(self, account: str, name: str, value: str | None) -> None:
        link = self.shards.of_account(account)
        key = link.key("cursors", account)
        words = ("HDEL", key, name) if value is None else ("HSET", key, name, value)
        await link.command(*words)

    async def announce_users(self, account: str, users: Collection[str]) -> None:
        link = self.shards.of_account(account)
        await link.script("announce_users", account=account, users=codec.dump(sorted(users)))

    async def has_removed(self, account: str, sender: str, asked_at: float) -> bool:
        """Whether ingress has started, since the sender asked, with a list that lacks them."""
        link = self.shards.of_account(account)
        command, key = link.command, link.key("users", account)
        if int(await command("HGET", key, "since") or 0) / 1000 <= asked_at:
            return False
        users = codec.load(list[str], await command("HGET", key, "users") or '["*"]')
        return "*" not in users and sender not in users

    async def forget_cursors(self, account: str) -> None:
        """Another bot under the same name must not read on from where this one was."""
        link = self.shards.of_account(account)
        await link.command("DEL", link.key("cursors", account))

    async def unpark(self, account: str) -> None:
        """New credentials need not wait out the pause that the old ones earned."""
        await self.shards.ask_reachable(
            lambda link: link.command("DEL", link.key("parked", account))
        )

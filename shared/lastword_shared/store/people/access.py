"""Who is allowed or denied beside the lists in the settings, and who was refused lately."""

import asyncio
from collections.abc import Awaitable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Literal

from lastword_shared import codec
from lastword_shared.errors import LimitExceeded
from lastword_shared.model.address import Address
from lastword_shared.redis.link import Link, as_dict, named
from lastword_shared.redis.outage import retry_redis
from lastword_shared.redis.shards import FactAway, Shards, require, unless_away

MOST_RULES = 10_000
MOST_REFUSED = 100
"""Both bounds are for one account."""

Rule = Literal["allow", "deny"]
RuleScope = Literal["", "person ", "chat "]
"""It stands before an id that could be a person's as well as a chat's, and says which is meant."""


@dataclass(frozen=True, slots=True)
class StoredRule:
    id: str
    """A person's id, or a group's part of its chat's name."""
    rule: Rule
    at: float


@dataclass(frozen=True, slots=True)
class Stranger:
    id: str
    name: str
    chat: str
    group: str = ""
    """The title of the chat, if it is a group that has one."""


def is_listed(sender: str, users: Collection[str]) -> bool:
    """Whether `allowed_users` names the sender, everyone, or their domain as `*@example.com`."""
    _, at, domain = sender.rpartition("@")
    return any(entry in users for entry in (sender, "*", f"*{at}{domain}" if at else "*"))


class Access:
    def __init__(self, shards: Shards) -> None:
        self.shards, self.link = shards, shards.home

    async def rules_for(self, account: str, person: str, chat: Address | None) -> dict[str, Rule]:
        """The rules on a person and on a chat's group, by their ids.

        While only the home shard is away it raises `FactAway`, unless the chat's own shard knows
        that the account has nothing there.
        """
        key, ids = self.link.key("access", account), {person, f"person {person}"}
        ids |= {chat.chat, f"chat {chat.chat}"} if chat else set()
        try:
            scores = await require(
                self.shards,
                chat,
                lambda: asyncio.gather(*(self.link.command("ZSCORE", key, each) for each in ids)),
            )
        except FactAway:
            if not await self.needs_home(account, chat):
                return {}
            raise
        return {each: _rule(score) for each, score in zip(ids, scores, strict=True) if score}

    async def needs_home(self, account: str, chat: Address | None) -> bool:
        """It is false only if the chat's own shard knows that the account has nothing there."""
        own = self.shards.of_chat(chat or account)
        return bool(await own.command("HGET", own.key("needs_home"), account) != "no")

    async def announce(self, account: str, users: Collection[str], has_terms: bool = False) -> None:
        """Tells every shard who may ask, and whether the account's chats need the home shard.

        It waits for those that are away, and tells the others meanwhile.
        """
        listed = codec.dump(sorted(users))

        def tell(link: Link) -> Awaitable[object]:
            return retry_redis(lambda: link.script("announce_users", account=account, users=listed))

        await asyncio.gather(self._announce_need(account, has_terms), *map(tell, self.shards))

    async def is_off_the_list(self, chat: Address, sender: str, asked_at: float) -> bool:
        """Whether ingress has started, since the sender asked, with a list that lacks them.

        The chat's own shard may have missed that list, so the account's is asked too.
        """

        async def read(link: Link) -> bool:
            key = link.key("users", chat.account)
            if int(await link.command("HGET", key, "since") or 0) / 1000 <= asked_at:
                return False
            users = codec.load(list[str], await link.command("HGET", key, "users") or '["*"]')
            return not is_listed(sender, users)

        own, other = self.shards.of_chat(chat), self.shards.of_account(chat.account)
        if own is other:
            return await read(own)
        elsewhere = unless_away(self.shards, chat, partial(read, other), other)
        return any(await asyncio.gather(read(own), elsewhere))

    async def rules(self, account: str) -> list[StoredRule]:
        """The latest comes last."""
        scores = as_dict(
            await self.link.command("ZRANGE", self.link.key("access", account), 0, -1, "WITHSCORES")
        )
        found = (StoredRule(each, _rule(at), abs(float(at)) / 1000) for each, at in scores.items())
        return sorted(found, key=lambda rule: rule.at)

    async def set_rule(
        self, account: str, subject: str, rule: Rule | None, scope: RuleScope = ""
    ) -> bool:
        """None clears it. Returns whether that changed anything.

        An account's first rule needs every shard, since none may go on believing that it has none.
        """
        if rule and len(self.shards) > 1 and not await self._has_rules(account):
            await self.shards.ask_all(partial(_note_need, account=account, is_needed=True))
        async with self.link.confirming():
            verdict = await self.link.script(
                "set_rule", account=account, id=subject, scope=scope, rule=rule, most=MOST_RULES
            )
        if verdict == "full":
            raise LimitExceeded(f"an account may have {MOST_RULES:,} rules: allow groups instead")
        return bool(verdict == "changed")

    async def note_refused(self, account: str, stranger: Stranger) -> None:
        note = partial(
            self.link.script,
            "note_refused",
            account=account,
            id=stranger.id,
            about=codec.dump(stranger),
            most=MOST_REFUSED,
        )
        await unless_away(self.shards, Address.parse(stranger.chat), note)

    async def refused(self, account: str) -> list[tuple[Stranger, float]]:
        """Each with the time of their latest try."""
        rows = await self.link.script("list_refused", account=account)
        return [(codec.load(Stranger, row.about), row.at / 1000) for row in map(named, rows)]

    async def forget_refused(self, account: str, person: str) -> None:
        await asyncio.gather(
            self.link.command("ZREM", self.link.key("refused", account), person),
            self.link.command("HDEL", self.link.key("refusals", account), person),
        )

    async def _has_rules(self, account: str) -> bool:
        return bool(await self.link.command("EXISTS", self.link.key("access", account)))

    async def _announce_need(self, account: str, has_terms: bool) -> None:
        """An account that was added at run time, or has terms, needs the home shard in any case."""
        if len(self.shards) > 1:
            facts = self.link.key("access", account), self.link.key("account", account)
            is_needed = has_terms or any(
                [await retry_redis(partial(self.link.command, "EXISTS", k)) for k in facts]
            )
            notes = (partial(_note_need, link, account, is_needed) for link in self.shards)
            await asyncio.gather(*map(retry_redis, notes))


async def _note_need(link: Link, account: str, is_needed: bool) -> None:
    """A no never replaces a yes, since a first rule may be on its way."""
    verb, answer = ("HSET", "yes") if is_needed else ("HSETNX", "no")
    async with link.confirming():
        await link.command(verb, link.key("needs_home"), account, answer)


def _rule(score: str) -> Rule:
    """A rule's score is the time at which it was made, and is negative for a deny."""
    return "allow" if float(score) > 0 else "deny"

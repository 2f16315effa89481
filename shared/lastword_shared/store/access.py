"""Who is allowed or denied beside the lists in the settings, and who was refused lately."""

import asyncio
from dataclasses import dataclass
from functools import partial
from typing import Literal

from lastword_shared import codec
from lastword_shared.errors import LimitExceeded
from lastword_shared.protocol.address import Address
from lastword_shared.store.home import unless_away
from lastword_shared.store.link import as_dict
from lastword_shared.store.shards import Shards

MOST_RULES = 10_000
MOST_REFUSED = 100
"""Both bounds are for one account."""

Rule = Literal["allow", "deny"]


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


class Access:
    def __init__(self, shards: Shards) -> None:
        self.shards, self.link = shards, shards.home
        self._last_seen: dict[tuple[str, str], Rule] = {}

    async def rules_for(self, account: str, person: str, chat: Address | None) -> dict[str, Rule]:
        """The rules on a person and on a chat's group, by their ids.

        While only the home shard is away, they are those that this process saw last.
        """
        key, ids = self.link.key("access", account), list({person, chat.chat if chat else person})
        scores = await unless_away(
            self.shards,
            chat,
            lambda: asyncio.gather(*(self.link.command("ZSCORE", key, each) for each in ids)),
        )
        for each, score in zip(ids, scores or (), strict=False):
            self._last_seen.pop((account, each), None)
            if score:
                self._last_seen[account, each] = _rule(score)
        return {each: rule for each in ids if (rule := self._last_seen.get((account, each)))}

    async def prepare_for_outage(self, account: str) -> None:
        if len(self.shards) > 1:
            self._last_seen |= {(account, each.id): each.rule for each in await self.rules(account)}

    async def rules(self, account: str) -> list[StoredRule]:
        """The latest comes last."""
        scores = as_dict(await self.link.script("list_rules", account=account))
        found = (StoredRule(each, _rule(at), abs(float(at)) / 1000) for each, at in scores.items())
        return sorted(found, key=lambda rule: rule.at)

    async def set_rule(self, account: str, subject: str, rule: Rule | None) -> bool:
        """None clears it. Returns whether that changed anything."""
        async with self.link.confirming():
            verdict = await self.link.script(
                "set_rule", account=account, id=subject, rule=rule, most=MOST_RULES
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
        return [(codec.load(Stranger, about), int(at) / 1000) for about, at in rows]

    async def forget_refused(self, account: str, person: str) -> None:
        await asyncio.gather(
            self.link.command("ZREM", self.link.key("refused", account), person),
            self.link.command("HDEL", self.link.key("refusals", account), person),
        )


def _rule(score: str) -> Rule:
    """A rule's score is the time at which it was made, and is negative for a deny."""
    return "allow" if float(score) > 0 else "deny"

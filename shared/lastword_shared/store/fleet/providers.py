"""What the fleet remembers about providers that have failed lately.

Every shard is told, so that a turn needs no other shard than its own. Each has its own probe.
"""

from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

from lastword_shared.redis.link import named
from lastword_shared.redis.scripts import ms
from lastword_shared.redis.shards import Shards
from lastword_shared.store.turns.attempts import Attempt

STRIKES_UNTIL_DOWN = 3
MEMORY_SECONDS = 900
"""A fault that no turn has met for this long is forgotten."""
_FOR = " for @"


@dataclass(frozen=True, slots=True)
class DownProvider:
    name: str
    kind: str
    seconds: float
    """How long it has been down."""
    account: str = ""
    """It is down for this account alone, or else for all."""


def name_for(provider: str, account: str) -> str:
    """The name under which a provider's faults are remembered for one account."""
    return f"{provider}{_FOR}{account}"


@dataclass(frozen=True)
class Providers:
    shards: Shards
    failing: set[str] = field(default_factory=set)
    """The providers that have failed lately, as far as this process has heard."""

    async def check(self, name: str, attempt: Attempt, eager: bool) -> tuple[str, float] | None:
        """Returns the provider's fault and the seconds that it still rests, or None if this
        attempt should ask it. An `eager` attempt has nowhere else to go, so it probes sooner."""
        link = self.shards[attempt.shard]
        reply = await link.script(
            "check_provider", provider=name, turn=attempt.turn, attempt=attempt.number, eager=eager
        )
        return (named(reply).kind, named(reply).rest / 1000) if reply else None

    async def note_fault(
        self,
        name: str,
        attempt: Attempt,
        kind: str,
        retry_after: float,
        strikes: int,
        witness: str = "",
    ) -> bool:
        """Returns whether the provider has just come to count as down.

        The strikes of one `witness`, such as a person or an account, count only once.
        """
        return await self._report(
            provider=name,
            turn=attempt.turn,
            kind=kind,
            retry_after=ms(min(retry_after, MEMORY_SECONDS)),
            strikes=strikes,
            witness=sha256(witness.encode()).hexdigest()[:4] if witness else None,
            down_at=STRIKES_UNTIL_DOWN,
            memory=ms(MEMORY_SECONDS),
        )

    async def note_answer(self, name: str) -> bool:
        """Returns whether the provider had counted as down."""
        return await self._report(provider=name, of_accounts=name_for(name, ""))

    async def list_down(self) -> list[DownProvider]:
        primaries = await self.shards.locate_primaries()
        lists = await self.shards.ask_reachable(
            lambda link: link.script("down_providers"), primaries
        )
        found = [named(row) for row in next(iter(lists.values()))]
        for_all, down = {each.name for each in found}, []
        for each in found:
            name, _, account = each.name.partition(_FOR)
            if not (account and name in for_all):
                down.append(DownProvider(name, each.kind, each.lasted / 1000, account))
        return sorted(down, key=lambda each: each.seconds)

    async def _report(self, **report: Any) -> bool:
        changed = await self.shards.ask_reachable(
            lambda link: link.script("report_provider", **report)
        )
        return any(changed.values())

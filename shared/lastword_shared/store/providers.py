"""What the fleet remembers about providers that have failed lately.

Every shard is told, so that a turn needs no other shard than its own. Each shard chooses a probe,
and the first shard lets one of those go ahead.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from lastword_shared.errors import Unavailable
from lastword_shared.store.link import ms
from lastword_shared.store.shards import PATIENCE_SECONDS, Shards
from lastword_shared.store.turns import Attempt

STRIKES_UNTIL_DOWN = 3
MEMORY_SECONDS = 900
"""A fault that no turn has met for this long is forgotten."""


@dataclass(frozen=True, slots=True)
class DownProvider:
    name: str
    kind: str
    seconds: float
    """How long it has been down."""


@dataclass(frozen=True)
class Providers:
    shards: Shards
    ailing: set[str] = field(default_factory=set)
    """The providers that have failed lately, as far as this process has heard."""

    async def check(self, name: str, attempt: Attempt, eager: bool) -> tuple[str, float] | None:
        """Returns the provider's fault and the seconds that it still rests, or None if this
        attempt should ask it. An `eager` attempt has nowhere else to go, so it probes sooner."""
        link = self.shards[attempt.shard]
        match await link.script(
            "check_provider", provider=name, turn=attempt.turn, attempt=attempt.number, eager=eager
        ):
            case [kind, rest]:
                return kind, rest / 1000
            case [kind] if len(self.shards) > 1 and await self._is_probed_elsewhere(name, attempt):
                await link.script("withdraw_probe", provider=name, turn=attempt.turn)
                return kind, 0
        return None

    async def _is_probed_elsewhere(self, name: str, attempt: Attempt) -> bool:
        """A shard that is away must not hold up this one, so it counts as having no probe."""
        own = f"{attempt.shard} {attempt.turn}"
        elect = partial(self.shards.home.script, "elect_probe", provider=name, probe=own)
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                if (elected := await elect()) == own:
                    return False
                # It may have been elected before a move to fewer shards.
                link = self.shards[int(elected.partition(" ")[0]) % len(self.shards)]
                if link.shard != attempt.shard and await link.script(
                    "is_probe_waiting", provider=name
                ):
                    return True
                return bool(await elect(instead_of=elected) != own)
        return False

    async def note_fault(
        self, name: str, attempt: Attempt, kind: str, retry_after: float, strikes: int
    ) -> bool:
        """Returns whether the provider has just come to count as down."""
        return await self._report(
            provider=name,
            turn=attempt.turn,
            kind=kind,
            retry_after=ms(min(retry_after, MEMORY_SECONDS)),
            strikes=strikes,
            down_at=STRIKES_UNTIL_DOWN,
            memory=ms(MEMORY_SECONDS),
        )

    async def note_answer(self, name: str) -> bool:
        """Returns whether the provider had counted as down."""
        return await self._report(provider=name)

    async def list_down(self) -> list[DownProvider]:
        primaries = await self.shards.locate_primaries()
        lists = await self.shards.ask_reachable(
            lambda link: link.script("down_providers"), primaries
        )
        found = next(iter(lists.values()))
        return [DownProvider(name, kind, lasted / 1000) for name, kind, lasted in found]

    async def _report(self, **report: Any) -> bool:
        changed = await self.shards.ask_reachable(
            lambda link: link.script("report_provider", **report)
        )
        return any(changed.values())

"""Adapters for chats that no platform is behind."""

import time
from collections.abc import Sequence

from lastword_shared.protocol.address import Address
from lastword_shared.seam.adapter import (
    Adapter,
    Call,
    Capabilities,
    Done,
    Failed,
    Origin,
    Outcome,
    Permanent,
)
from lastword_shared.seam.budget import Budget
from lastword_shared.text.body import Body, Layout

ROLLOUT_SECONDS = 30
LOOK_AGAIN_SECONDS = 2
"""A worker holds a chat whose account it lacks for no longer than this at a time."""
ABSENCE_MEMORY_SECONDS = 15
"""It is longer than the longest pause between two tries of a failing send."""


class Followed(Adapter):
    """The `api` account. Its readers follow the stream, so a stored final is a delivered one."""

    def capabilities(self, chat: Address) -> Capabilities:
        return Capabilities((Layout("plain", 100_000),))

    def budgets(self, chat: Address, call: Call) -> Sequence[Budget]:
        return ()

    async def send(self, chat: Address, body: Body, origin: Origin) -> Outcome:
        return Done()

    async def check(self) -> Outcome:
        return Done()

    async def close(self) -> None:
        pass


class Missing(Followed):
    """An account that no live worker has. During a rollout, one that has it may be on its way."""

    def __init__(self, since: float) -> None:
        self.since = since
        self.used_at = since

    async def send(self, chat: Address, body: Body, origin: Origin) -> Outcome:
        reason = f"no account named {chat.account} is in the delivery worker's settings"
        is_early = time.time() < max(self.since, origin.since) + ROLLOUT_SECONDS
        return Failed(reason) if is_early else Permanent(reason)


class Absences:
    """Remembers since when each account has been missing, for as long as its chats keep coming."""

    def __init__(self) -> None:
        self._missing: dict[str, Missing] = {}

    def adapter_for(self, account: str) -> Missing:
        now = time.time()
        recent = now - ABSENCE_MEMORY_SECONDS
        self._missing = {name: m for name, m in self._missing.items() if m.used_at > recent}
        missing = self._missing.setdefault(account, Missing(now))
        missing.used_at = now
        return missing

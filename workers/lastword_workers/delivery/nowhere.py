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
    """An account that is not in this worker's settings. During a rollout another may have it."""

    async def send(self, chat: Address, body: Body, origin: Origin) -> Outcome:
        reason = f"no account named {chat.account} is in the delivery worker's settings"
        return Failed(reason) if time.time() < origin.since + ROLLOUT_SECONDS else Permanent(reason)

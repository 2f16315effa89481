"""One rate budget for an account whose chats lie in many shards.

The budgets that its chats share are charged in the account's shard, before the chat's own shard is
asked for the call. While the account's shard is away, each other shard spends an even part.
"""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from lastword_shared.errors import Closed, Unavailable
from lastword_shared.platform.adapter import Budget, Priority
from lastword_shared.redis.link import Link, named
from lastword_shared.redis.shards import Shards
from lastword_shared.tasks import spawn

log = logging.getLogger(__name__)

BudgetVerdict = tuple[str, int]
"""`granted`, `short` or `parked`, and the milliseconds to wait."""

CALLS_AT_ONCE = 100
SILENCE_SECONDS = 2
"""After this long without an answer, an account's shard counts as away."""


@dataclass(frozen=True, slots=True)
class BudgetedCall:
    """A platform call, as its budgets see it."""

    chat: str
    priority: Priority
    awaited: bool
    budgets: Sequence[Budget]

    @property
    def account(self) -> str:
        return self.chat.partition(":")[0]

    def as_arguments(self) -> dict[str, object]:
        budgets = [
            (
                f"{self.account}:{budget.name}",
                1000 / budget.per_second,
                budget.burst,
                budget.reserve if self.priority is Priority.PREVIEW else 0,
                budget.is_shared,
            )
            for budget in self.budgets
        ]
        return {
            "chat": self.chat,
            "priority": self.priority.value,
            "awaited": self.awaited,
            "budgets": budgets,
        }

    def only(self, *, shared: bool) -> "BudgetedCall":
        return replace(self, budgets=[each for each in self.budgets if each.is_shared == shared])

    def on_standby(self, shards: int) -> "BudgetedCall":
        """The same call, with one shard's part in the place of each shared budget."""
        budgets = [
            Budget(f"{each.name}/standby", each.per_second / shards, max(1, each.burst / shards))
            if each.is_shared
            else each
            for each in self.budgets
        ]
        return replace(self, budgets=budgets)


_Waiting = list[tuple[BudgetedCall, asyncio.Future[BudgetVerdict | None]]]


class SharedBudgets:
    """Calls that come together share one script, as the account's shard hears of all of them."""

    def __init__(self, shards: Shards) -> None:
        self._shards = shards
        self._waiting: dict[str, _Waiting] = {}
        self._away: set[Link] = set()
        self._probed: set[Link] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    async def charge(self, call: BudgetedCall) -> BudgetVerdict | None:
        """Returns None while the account's shard is away."""
        link = self._shards.of_account(call.account)
        if link in self._away:
            if link not in self._probed:
                self._probed.add(link)
                spawn(self._tasks, self._probe(link))
            return None
        waiting = self._waiting.get(call.account)
        if waiting is None or len(waiting) == CALLS_AT_ONCE:
            waiting = self._waiting[call.account] = []
            spawn(self._tasks, self._charge_all(link, call.account, waiting))
        verdict: asyncio.Future[BudgetVerdict | None] = asyncio.get_running_loop().create_future()
        waiting.append((call, verdict))
        return await verdict

    async def refund(self, call: BudgetedCall) -> None:
        link = self._shards.of_account(call.account)
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(SILENCE_SECONDS):
                await link.script("refund", budgets=call.as_arguments()["budgets"])

    async def _charge_all(self, link: Link, account: str, waiting: _Waiting) -> None:
        if self._waiting.get(account) is waiting:
            del self._waiting[account]
        calls = [call.as_arguments() for call, _ in waiting]
        try:
            async with asyncio.timeout(SILENCE_SECONDS):
                verdicts = await link.script("charge_account", account=account, calls=calls)
        except Exception as error:
            if link not in self._away and not isinstance(error, Closed):
                log.warning("the budgets of %s are split, as their shard fails: %r", account, error)
            self._away.add(link)
            verdicts = [None] * len(waiting)
        for (_, future), verdict in zip(waiting, verdicts, strict=True):
            if not future.done():
                future.set_result(verdict and (named(verdict).verdict, named(verdict).wait))

    async def _probe(self, link: Link) -> None:
        with suppress(Unavailable):
            await link.command("EXISTS", link.key("nothing"))
            self._away.discard(link)
        self._probed.discard(link)

"""A weighted semaphore that is shared fairly among accounts, and then among people."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field


@dataclass(eq=False)
class _Request:
    weight: int
    granted: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass
class _Person:
    held: int = 0
    waiting: deque[_Request] = field(default_factory=deque)


class FairSemaphore:
    """Hands out `capacity` units, such as bytes or processes, within one event loop.

    The next to be served is the account that holds least, and within it the person who holds least.
    Equals take turns. One person holds at most `share`, which is half of the capacity unless it is
    given, so someone who comes later finds room however slow the first one's work is. One account
    holds at most `account_share`, if that is given.
    """

    def __init__(
        self, capacity: int, share: int | None = None, account_share: int | None = None
    ) -> None:
        self._free = capacity
        self._share = min(share or max(capacity // 2, 1), account_share or capacity, capacity)
        self._account_share = account_share or math.inf
        self._accounts: dict[str, dict[str, _Person]] = {}
        """Only those who hold or wait. Whoever was served last comes last, at both levels."""

    @asynccontextmanager
    async def hold(self, account: str, person: str, weight: int = 1) -> AsyncIterator[None]:
        """Waits for `weight` units, and keeps them for the block. The wait may be cancelled.

        A weight above one person's share counts as that share, so that it is served at all.
        """
        request = _Request(min(max(weight, 1), self._share))
        people = self._accounts.setdefault(account, {})
        holder = people.setdefault(person, _Person())
        holder.waiting.append(request)
        try:
            self._serve()
            await request.granted.wait()
            yield
        finally:
            if request.granted.is_set():
                holder.held -= request.weight
                self._free += request.weight
            else:
                holder.waiting.remove(request)
            if not (holder.held or holder.waiting):
                del people[person]
            if not people:
                del self._accounts[account]
            self._serve()

    def _serve(self) -> None:
        while turn := self._whose_turn():
            account, person = turn
            people = self._accounts[account]
            holder = people[person]
            if holder.waiting[0].weight > self._free:
                return  # Lighter requests do not pass it, or it might wait for ever.
            request = holder.waiting.popleft()
            holder.held += request.weight
            self._free -= request.weight
            request.granted.set()
            people[person] = people.pop(person)
            self._accounts[account] = self._accounts.pop(account)

    def _whose_turn(self) -> tuple[str, str] | None:
        """The account and the person to serve next, among those whose share has room."""
        ranks: dict[tuple[str, str], tuple[int, int]] = {}
        for place, (account, people) in enumerate(self._accounts.items()):
            held = sum(holder.held for holder in people.values())
            ready = [
                person
                for person, holder in people.items()
                if holder.waiting and holder.held + holder.waiting[0].weight <= self._share
            ]
            if ready:
                person = min(ready, key=lambda person: people[person].held)
                if held + people[person].waiting[0].weight <= self._account_share:
                    ranks[account, person] = held, place
        return min(ranks, key=ranks.__getitem__, default=None)

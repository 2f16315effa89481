"""Three ways to share what is scarce among accounts, and then people: wait, evict or pass over."""

import asyncio
import math
from collections import Counter, deque
from collections.abc import AsyncIterator, Hashable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from lastword_shared import clock
from lastword_shared.errors import LastwordError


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


HolderPath = tuple[str, ...]
"""From the widest group to the narrowest, such as an account, a person and a pass."""


class Busy(LastwordError):
    """There is no room now, or it went to someone who had less. A later try may succeed."""

    def __init__(self) -> None:
        super().__init__("too much is in progress: try again in a moment")


@dataclass(frozen=True, eq=False)
class _Slot:
    owner: HolderPath
    weight: int
    since: float
    scope: asyncio.Timeout


class EvictingSemaphore:
    """A limit on what is in progress, kept fair by evicting from whoever holds the most. It serves
    where waiting is no use, since a holder such as a connection may never let go."""

    def __init__(self, most: float, depth: int = 0) -> None:
        """`most` is for all owners together, or for each group that starts with `depth` names."""
        self._most, self._depth = most, depth
        self._shares: dict[tuple[Hashable, ...], Counter[Hashable]] = {}
        """For each group, what each of its members holds. An owner's members are its places."""
        self._totals: Counter[tuple[Hashable, ...]] = Counter()

    @asynccontextmanager
    async def take(
        self, owner: HolderPath, weight: int = 1, since: float = 0
    ) -> AsyncIterator[None]:
        """Holds a place for the block. It raises `Busy` if there is none, and also interrupts the
        block with it upon eviction. `since` is when the work began, by the monotonic clock."""
        while self._totals[owner[: self._depth]] + weight > self._most:
            if not self.evict_for(owner, weight):
                raise Busy
        try:
            async with asyncio.timeout(None) as scope:
                place = _Slot(owner, weight, since, scope)
                self._count(place, weight)
                try:
                    yield
                finally:
                    if place in self._shares.get(owner, ()):
                        self._count(place, -weight)
        except TimeoutError:
            if scope.expired():
                raise Busy from None
            raise

    def evict_for(self, owner: HolderPath, weight: int, older_than: float = 0) -> bool:
        """Evicts one place from a group that holds more than this owner's would with `weight`.

        Equals never evict each other, or they would do so in turn for ever.
        """
        for depth in range(self._depth, len(owner)):
            if not (members := self._shares.get(owner[:depth])):
                break
            richest = max(members, key=members.__getitem__)
            if members[richest] > members[owner[depth]] + weight:
                place = self._largest_place((*owner[:depth], richest))
                if clock.monotonic() - place.since >= older_than:
                    self._count(place, -place.weight)
                    place.scope.reschedule(0)
                    return True
        return False

    def _largest_place(self, group: tuple[Hashable, ...]) -> _Slot:
        """Among equals it is the oldest."""
        members = self._shares[group]
        richest = max(members, key=members.__getitem__)
        return richest if isinstance(richest, _Slot) else self._largest_place((*group, richest))

    def _count(self, place: _Slot, weight: int) -> None:
        path = (*place.owner, place)
        for depth, member in enumerate(path):
            group = path[:depth]
            members = self._shares.setdefault(group, Counter())
            members[member] += weight
            self._totals[group] += weight
            if not members[member]:
                del members[member]
            if not members:
                del self._shares[group], self._totals[group]


@dataclass(frozen=True, slots=True)
class ReservedSlots:
    places: int
    reserve: int
    """So many of the places are not given to anyone who holds that many already."""

    def room(self, taken: int) -> int:
        """How many places may be filled before `passed_over` must be asked again."""
        free = self.places - taken
        return free - self.reserve if free > self.reserve else free

    def passed_over(self, taken: int, holders: Iterable[str]) -> tuple[str, ...]:
        """Those who get no further place for now. `holders` names each once for each place."""
        if not self.reserve or self.places - taken > self.reserve:
            return ()
        return tuple(name for name, held in Counter(holders).items() if held >= self.reserve)

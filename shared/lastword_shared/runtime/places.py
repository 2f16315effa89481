"""A limit on what is in progress, which is kept fair by evicting from whoever holds the most.

It serves where a holder may never let go, as a connection may not, so that waiting is no use.
"""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from lastword_shared.errors import LastwordError

Owner = tuple[str, ...]
"""From the widest group to the narrowest, such as an account, a person and a pass."""


class Busy(LastwordError):
    """There is no room now, or it went to someone who had less. A later try may succeed."""

    def __init__(self) -> None:
        super().__init__("too much is in progress: try again in a moment")


@dataclass(frozen=True, eq=False)
class _Place:
    owner: Owner
    weight: int
    since: float
    scope: asyncio.Timeout


class Places:
    def __init__(self, most: float, depth: int = 0) -> None:
        """`most` is for all owners together, or for each group that starts with `depth` names."""
        self._most, self._depth = most, depth
        self._shares: dict[tuple[Hashable, ...], Counter[Hashable]] = {}
        """For each group, what each of its members holds. An owner's members are its places."""
        self._totals: Counter[tuple[Hashable, ...]] = Counter()

    @asynccontextmanager
    async def take(self, owner: Owner, weight: int = 1, since: float = 0) -> AsyncIterator[None]:
        """Holds a place for the block. It raises `Busy` if there is none, and also interrupts the
        block with it upon eviction. `since` is when the work began, by the monotonic clock."""
        while self._totals[owner[: self._depth]] + weight > self._most:
            if not self.evict_for(owner, weight):
                raise Busy
        try:
            async with asyncio.timeout(None) as scope:
                place = _Place(owner, weight, since, scope)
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

    def evict_for(self, owner: Owner, weight: int, older_than: float = 0) -> bool:
        """Evicts one place from a group that holds more than this owner's would with `weight`.

        Equals never evict each other, or they would do so in turn for ever.
        """
        for depth in range(self._depth, len(owner)):
            if not (members := self._shares.get(owner[:depth])):
                break
            richest = max(members, key=members.__getitem__)
            if members[richest] > members[owner[depth]] + weight:
                place = self._largest_place((*owner[:depth], richest))
                if time.monotonic() - place.since >= older_than:
                    self._count(place, -place.weight)
                    place.scope.reschedule(0)
                    return True
        return False

    def _largest_place(self, group: tuple[Hashable, ...]) -> _Place:
        """Among equals it is the oldest."""
        members = self._shares[group]
        richest = max(members, key=members.__getitem__)
        return richest if isinstance(richest, _Place) else self._largest_place((*group, richest))

    def _count(self, place: _Place, weight: int) -> None:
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

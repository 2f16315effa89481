"""One shard's unsent events, with a lane for each chat. It does no I/O.

A lane sends one event at a time, which keeps its chat's order. It holds few entries, and only its
first while that fails. The others stay pending in Redis, and the lane notes them as its gap. So a
chat that is stuck takes the room of one entry, however much it goes on writing.
"""

import heapq
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from lastword_shared.model.events import entry_order
from lastword_shared.model.journal import Entry

DEPTH = 100

Order = tuple[int, int]


@dataclass(eq=False, slots=True)
class Lane:
    key: str
    entries: deque[Entry] = field(default_factory=deque)
    gap: tuple[Order, Order] | None = None
    """The first and the last position at which the chat may have entries that are set aside."""
    error: str = ""
    """Why its first entry failed, if it has."""
    failing_since: float = 0

    @property
    def head(self) -> Entry:
        return self.entries[0]

    @property
    def has_room(self) -> bool:
        return not self.error and len(self.entries) < DEPTH


def _key(entry: Entry) -> str:
    """An event of no chat waits for no other."""
    return entry.chat or entry.id


class Lanes:
    def __init__(self, capacity: int, set_aside: Callable[[Sequence[Entry]], None]) -> None:
        self._capacity, self._set_aside = capacity, set_aside
        self._held = 0
        self._lanes: dict[str, Lane] = {}
        self._with_gaps: dict[str, Lane] = {}
        self._failing: dict[str, Lane] = {}
        self._untried: deque[Lane] = deque()
        self._retries: list[tuple[float, str]] = []
        """A heap of the failing lanes, by the time of their next try."""

    @property
    def room(self) -> int:
        """How many more entries may be read."""
        return max(0, self._capacity - max(self._held, len(self._lanes)))

    @property
    def longest_failing(self) -> Lane | None:
        return next(iter(self._failing.values()), None)

    def add(self, entry: Entry) -> None:
        lane = self._lanes.get(key := _key(entry)) or self._lanes.setdefault(key, Lane(key))
        if lane.has_room and not lane.gap:
            self._append(lane, entry)
        else:
            self._widen_gap(lane, [entry])

    # ---- Sending. A lane that was taken comes back through `advance` or `postpone`. ----

    @property
    def has_untried(self) -> bool:
        return bool(self._untried)

    def take_untried(self, newest: bool) -> Lane:
        return self._untried.pop() if newest else self._untried.popleft()

    def has_retry(self, now: float) -> bool:
        return bool(self._retries) and self._retries[0][0] <= now

    def take_retry(self) -> Lane:
        return self._failing[heapq.heappop(self._retries)[1]]

    def advance(self, lane: Lane) -> Entry:
        """Takes off the lane's first entry, which needs no further try."""
        entry = lane.entries.popleft()
        self._held -= 1
        if lane.error:
            lane.error = ""
            del self._failing[lane.key]
        if lane.entries:
            self._untried.append(lane)
        elif not lane.gap:
            del self._lanes[lane.key]
        return entry

    def postpone(self, lane: Lane, error: str, until: float) -> None:
        head, *behind = lane.entries
        lane.entries, lane.error = deque([head]), error
        self._held -= len(behind)
        self._widen_gap(lane, behind)
        self._failing[lane.key] = lane
        heapq.heappush(self._retries, (until, lane.key))

    # ---- Gaps ----

    def first_missed(self) -> Order | None:
        """Where the earliest gap begins, among the lanes that have run empty."""
        gaps = (lane.gap for lane in self._with_gaps.values() if not lane.entries)
        return min((gap[0] for gap in gaps if gap), default=None)

    def refill(self, start: Order, end: Order | None, entries: Sequence[Entry]) -> None:
        """Takes the entries that are pending from `start` to `end`, which is None for the last.

        One page serves every lane whose gap it continues, so that many share one pass over Redis.
        """
        pages: dict[str, list[Entry]] = {}
        for entry in entries:
            pages.setdefault(_key(entry), []).append(entry)
        for lane in list(self._with_gaps.values()):
            if lane.gap and lane.has_room and lane.gap[0] >= start:
                lane.gap = self._fill(lane, lane.gap, end, pages.get(lane.key, ()))
                if not lane.gap:
                    del self._with_gaps[lane.key]
                if not (lane.gap or lane.entries):
                    del self._lanes[lane.key]

    def _fill(
        self, lane: Lane, gap: tuple[Order, Order], end: Order | None, entries: Sequence[Entry]
    ) -> tuple[Order, Order] | None:
        """Returns what is left of the gap. An empty lane gets an entry even past the capacity."""
        first, last = gap
        for entry in entries:
            if first <= (order := entry_order(entry.position)) <= last:
                if lane.entries and not (lane.has_room and self._held < self._capacity):
                    return order, last
                self._append(lane, entry)
        return (max(first, (end[0], end[1] + 1)), last) if end and end < last else None

    def _append(self, lane: Lane, entry: Entry) -> None:
        if not lane.entries:
            self._untried.append(lane)
        lane.entries.append(entry)
        self._held += 1

    def _widen_gap(self, lane: Lane, entries: Sequence[Entry]) -> None:
        if entries:
            orders = [*(entry_order(entry.position) for entry in entries), *(lane.gap or ())]
            lane.gap = min(orders), max(orders)
            self._with_gaps[lane.key] = lane
            self._set_aside(entries)

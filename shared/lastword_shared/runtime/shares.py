"""Keeps some of a worker's places for those who hold few, so that nobody can take them all."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Shares:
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

"""Rate budgets, which the whole fleet shares through Redis."""

from dataclasses import dataclass
from enum import IntEnum


@dataclass(frozen=True, slots=True)
class Budget:
    """A token bucket."""

    name: str
    """Unique within the account. A chat's own budget is named `chat:<id>` or `<kind>:<id>`."""
    per_second: float
    burst: float = 1
    reserve: float = 0
    """Calls that previews leave unspent. At most `burst - 1`."""

    @property
    def is_shared(self) -> bool:
        """Whether all the account's chats draw on it."""
        return ":" not in self.name


class Priority(IntEnum):
    """Who goes first when a budget is short."""

    FINAL = 0
    FIRST_WORDS = 1
    PREVIEW = 2

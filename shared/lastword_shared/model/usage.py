"""What turns have cost, and the days by which that is counted."""

from dataclasses import astuple, dataclass
from datetime import date, datetime, timedelta
from typing import Self
from zoneinfo import ZoneInfo

from lastword_shared import clock
from lastword_shared.notices import Notice


@dataclass(frozen=True, slots=True)
class Cost:
    turns: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """The part of the input that a provider read from its prompt cache."""
    estimated_tokens: int = 0
    """The part of the input and the output that no server reported."""

    @property
    def tokens(self) -> int:
        """What counts toward a cap."""
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(sum, zip(astuple(self), astuple(other), strict=True)))


def today(time_zone: str) -> date:
    return datetime.fromtimestamp(clock.now(), ZoneInfo(time_zone)).date()


def last_days(count: int, time_zone: str) -> list[date]:
    """The oldest comes first, and today last."""
    end = today(time_zone)
    return [end - timedelta(back) for back in reversed(range(count))]


def next_midnight(time_zone: str) -> Notice:
    """When the day's counts start afresh, in words for a chat."""
    now = datetime.fromtimestamp(clock.now(), ZoneInfo(time_zone))
    midnight = datetime.combine(now.date() + timedelta(1), datetime.min.time(), now.tzinfo)
    # Subtracting the two would miss a change of the clocks.
    hours, minutes = divmod(int(midnight.timestamp() - now.timestamp()) // 60 + 1, 60)
    if hours:
        return Notice("usage.midnight_in_hours", zone=time_zone, hours=hours, minutes=minutes)
    return Notice("usage.midnight_in_minutes", zone=time_zone, minutes=minutes)

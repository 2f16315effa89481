"""What a program says of when its turn is to come, and for whom."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from lastword_shared import clock
from lastword_shared.errors import InvalidInput, LimitExceeded
from lastword_shared.model.recurrence import Recurrence, read_cron, read_zone, zone_named
from lastword_shared.settings import Limits
from lastword_shared.store.intake.schedule import ScheduleOptions

OWNER_CHARACTERS = 255

_EXAMPLE = "2030-01-31T09:00+01:00 or 2030-01-31T08:00Z"
# A plus that was not escaped in a URL arrives as a space.
_LOST_PLUS = re.compile(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$")


class Timing(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    at: str | None = Field(
        None, description="Its time, in ISO 8601. Beside `cron`, nothing fires before it."
    )
    cron: str | None = Field(None, description="It recurs at these times, as in `0 9 * * mon`.")
    time_zone: str | None = Field(
        None, description="The zone of `cron`, and of an `at` with no offset, as in Europe/Berlin."
    )
    owner: Annotated[str | None, Field(coerce_numbers_to_str=True)] = Field(
        None, description="The id of the person for whom it is scheduled. It is erased with them."
    )

    @property
    def is_now(self) -> bool:
        """Whether nothing is said, so that the turn is not scheduled."""
        return all(getattr(self, name) is None for name in Timing.model_fields)

    def read(self, default_zone: str, limits: Limits) -> tuple[float, ScheduleOptions]:
        """Returns the turn's first time in Unix seconds, and the rest. Raises with the cause."""
        zone, owner = self._zone(), self._owner()
        at = None if self.at is None else _unix_time(self.at, zone, limits)
        if self.cron is not None:
            recurrence = Recurrence(read_cron(self.cron), zone or default_zone)
            start = clock.now() if at is None else max(clock.now(), at - 0.001)
            return recurrence.after(start), ScheduleOptions(recurrence, owner)
        if at is None:
            raise InvalidInput(f"{'time_zone' if zone else 'owner'} goes with at or cron")
        return at, ScheduleOptions(owner=owner)

    def _zone(self) -> str | None:
        try:
            return None if self.time_zone is None else read_zone(self.time_zone)
        except InvalidInput as error:
            raise InvalidInput(f"time_zone {error}") from None

    def _owner(self) -> str:
        if self.owner is None:
            return ""
        if not (0 < len(owner := self.owner.strip()) <= OWNER_CHARACTERS and owner.isprintable()):
            raise InvalidInput(f"owner is a person's id, of 1 to {OWNER_CHARACTERS} characters")
        return owner


def _unix_time(typed: str, zone: str | None, limits: Limits) -> float:
    """A time that has passed is allowed, since a job that is retried may come late."""
    at = None
    with suppress(ValueError):
        at = datetime.fromisoformat(_LOST_PLUS.sub(r"\1+\2", typed.strip().upper()[:64]))
    if at is None:
        raise InvalidInput(f"{typed!r:.60} is not a time: write it as in {_EXAMPLE}")
    if at.utcoffset() is None and not zone:
        raise InvalidInput(
            f"the time {at.isoformat()} has no zone: give a time_zone, or its offset from UTC, as "
            f"in {_EXAMPLE}"
        )
    seconds = at.replace(tzinfo=at.tzinfo or zone_named(zone or "UTC")).timestamp()
    if seconds > clock.now() + limits.schedule_days * 86_400:
        raise LimitExceeded(f"a time may be {limits.schedule_days:,} days ahead")
    return max(seconds, 0)

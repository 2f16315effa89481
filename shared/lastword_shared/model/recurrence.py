"""When something recurs: a cron expression as people type it, in a time zone. All of it is pure."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from lastword_shared.errors import InvalidInput

CRON_CHARACTERS = 256

_EXAMPLE = 'as in "30 9 * * mon-fri"'
_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_NAMES = (
    *("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"),
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
# Each field has its name, what it takes, and its longest step.
_FIELDS = (
    ("minute", "0 to 59", 60),
    ("hour", "0 to 23", 24),
    ("day of the month", "1 to 31, or L for the last", 31),
    ("month", "1 to 12, or jan to dec", 12),
    ("day of the week", "0 to 7, or mon to sun", 7),
)
_SOME_DAY = datetime(2028, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Recurrence:
    cron: str
    time_zone: str
    """These two are as `read_cron` and `read_zone` return them."""

    def after(self, moment: float) -> float:
        """Its first time after `moment`. Both are in Unix seconds."""
        start = datetime.fromtimestamp(moment, zone_named(self.time_zone))
        # In the hour that the end of summer time repeats, cronsim may begin with a time now past.
        times = (each.timestamp() for each in CronSim(_spelt_out(self.cron), start))
        return next(time for time in times if time > moment)


def read_cron(typed: str) -> str:
    """Returns the expression tidied, or raises `InvalidInput` with the cause."""
    if len(typed) > CRON_CHARACTERS:
        raise InvalidInput(f"a cron expression may have {CRON_CHARACTERS} characters")
    cron = " ".join(re.sub("[‐-―−]", "-", typed).split()).strip("\"'` ")
    cron = re.sub(" ?([,/-]) ?", r"\1", cron)
    if re.match("(CRON_)?TZ=", cron, re.IGNORECASE):
        raise InvalidInput("a cron expression has no zone: give that as time_zone")
    fields = _spelt_out(cron).split()
    if cron.startswith("@") and len(fields) != len(_FIELDS):
        raise InvalidInput(f"the cron expressions with an @ are {', '.join(_SHORTHANDS)}")
    if len(fields) != len(_FIELDS):
        raise InvalidInput(
            f"a cron expression has five fields, and this has {len(fields)}: write the minute, the "
            f"hour, the day of the month, the month and the day of the week, {_EXAMPLE}"
        )
    for place, field in enumerate(fields):
        _check_field(place, field)
    if not _ever_fires(fields):
        raise InvalidInput("the cron expression never fires, since its months have no such day")
    return cron


def read_zone(typed: str) -> str:
    """Returns the zone's name as its database spells it, or raises `InvalidInput`."""
    if zone := _zones().get(typed.strip().lower().replace(" ", "_")):
        return zone
    raise InvalidInput("must be a time zone's name, such as Europe/Berlin or UTC")


def zone_named(name: str) -> tzinfo:
    return UTC if name == "UTC" else ZoneInfo(name)  # UTC needs no database of zones.


@cache
def _zones() -> dict[str, str]:
    return {zone.lower(): zone for zone in {"UTC", *available_timezones()}}


def _spelt_out(cron: str) -> str:
    """The expression as cronsim reads it. That knows only three letters of each name."""

    def shortened(word: re.Match[str]) -> str:
        return word[0][:3] if any(name.startswith(word[0]) for name in _NAMES) else word[0]

    cron = re.sub("[a-z]{4,}", shortened, _SHORTHANDS.get(cron.lower(), cron.lower()))
    return re.sub(r"(?<!sun)(?<!\b0)-(sun|0)(?=\S*$)\b", "-7", cron.replace("?", "*"))


def _check_field(place: int, field: str) -> None:
    name, values, longest_step = _FIELDS[place]
    if not _ever_fires([field if each == place else "*" for each in range(len(_FIELDS))]):
        raise InvalidInput(
            f"the cron expression's {name} cannot be {field[:40]!r}: it takes {values}, "
            "in lists, in ranges that rise, and with steps"
        )
    # Cron would take every 90 minutes for every hour.
    if any(int(step) > longest_step for step in re.findall("/([0-9]+)", field)):
        raise InvalidInput(
            f"the cron expression's {name} cannot have a step of over {longest_step}, "
            "since a step starts afresh in each round"
        )


def _ever_fires(fields: list[str]) -> bool:
    try:
        return next(CronSim(" ".join(fields), _SOME_DAY), None) is not None
    except (CronSimError, AssertionError):  # It raises the second for a step after `mon#1`.
        return False

"""Cron expressions as people type them, and their times where the clocks change."""

from datetime import UTC, datetime

import pytest

from lastword_shared.errors import InvalidInput
from lastword_shared.model.recurrence import Recurrence, read_cron


def times(cron, zone, after, count):
    """They are in UTC, as `after` is, and each is asked for as the watchdog does: a little late."""
    recurrence, found = Recurrence(read_cron(cron), zone), []
    moment = datetime.fromisoformat(f"{after}Z").timestamp()
    for _ in range(count):
        moment = recurrence.after(moment) + 1.5
        found.append(f"{datetime.fromtimestamp(moment, UTC):%m-%d %H:%M}")
    return found


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("0 9 * * 1-5", ["01-01 09:00", "01-04 09:00"]),
        ("  0\t9\xa0* *  Monday – Friday\r\n", ["01-01 09:00", "01-04 09:00"]),
        ('"00 09 ? * tues, thurs"', ["01-05 09:00", "01-07 09:00"]),
        ("0 9 * * SAT-SUN", ["01-02 09:00", "01-03 09:00"]),
        ("0 9 * * 6-0", ["01-02 09:00", "01-03 09:00"]),
        ("0 9 * * sun-sun", ["01-03 09:00", "01-10 09:00"]),
        ("0 9 1 March,Sept *", ["03-01 09:00", "09-01 09:00"]),
        ("0 9 L * *", ["01-31 09:00", "02-28 09:00"]),
        ("0 9 * * mon#1", ["01-04 09:00", "02-01 09:00"]),
        ("*/60 * * * *", ["01-01 01:00", "01-01 02:00"]),
        ("@Daily", ["01-02 00:00", "01-03 00:00"]),
        ("0 0 29 2 *", ["02-29 00:00", "02-29 00:00"]),
    ],
)
def test_what_people_type_is_read(typed, expected):
    assert times(typed, "UTC", "2027-01-01T00:00", 2) == expected


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("", "five fields, and this has 0"),
        ("every day", "five fields, and this has 2"),
        ("0 0 9 * * *", "five fields, and this has 6"),
        ("@reboot", "@hourly, @daily"),
        ("CRON_TZ=Europe/Berlin 0 9 * * *", "give that as time_zone"),
        ("0 24 * * *", "hour cannot be '24': it takes 0 to 23"),
        ("9:30 * * * *", "minute cannot be"),
        ("0 9 * * fri-mon", "ranges that rise"),
        ("0 9 * * monkey", "day of the week cannot be"),
        ("0 9 * * mon#1/2", "day of the week cannot be"),
        ("*/90 * * * *", "step of over 60"),
        ("*/0 * * * *", "minute cannot be"),
        ("0 0 31 feb,apr *", "never fires"),
        ("0 0 */20 2 mon#2", "never fires"),
        ("1," * 200, "256 characters"),
    ],
)
def test_what_cannot_be_meant_is_refused_with_the_cause(typed, cause):
    with pytest.raises(InvalidInput, match=cause):
        read_cron(typed)


def test_a_time_that_summer_time_skips_fires_once_as_it_begins():
    expected = ["03-27 01:30", "03-28 01:00", "03-29 00:30"]
    assert times("30 2 * * *", "Europe/Berlin", "2027-03-27T00:00", 3) == expected


def test_a_time_that_the_end_of_summer_time_repeats_fires_once():
    expected = ["10-30 00:30", "10-31 00:30", "11-01 01:30"]
    assert times("30 2 * * *", "Europe/Berlin", "2027-10-30T00:00", 3) == expected
    # The watchdog comes back at the second 02:10.
    assert times("30 2 * * *", "Europe/Berlin", "2027-10-31T01:10", 1) == ["11-01 01:30"]


@pytest.mark.parametrize("day", ["03-28", "10-31"])
def test_an_hourly_one_keeps_its_pace_through_either_change(day):
    expected = [f"{day} 0{hour}:30" for hour in range(4)]
    assert times("30 * * * *", "Europe/Berlin", f"2027-{day}T00:00", 4) == expected

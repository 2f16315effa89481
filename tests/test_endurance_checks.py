"""The checks of the endurance benchmark fail when they should."""

import pytest

from benchmarks.endurance.growth import compare
from benchmarks.endurance.questions import Question


@pytest.mark.parametrize(
    ("places", "whole_copies", "repeats"),
    [
        ([0, 1, 2, 3], 1, 0),
        ([0, 1, 3], 0, 0),
        ([2, 3, 0, 1], 0, 1),
        ([0, 1, 0, 1, 2, 3], 1, 1),
        ([0, 1, 2, 3, 3], 1, 1),
        ([0, 1, 2, 3, 0, 1, 2, 3], 2, 1),
    ],
    ids=["once", "a gap", "out of order", "its start twice", "its end twice", "twice"],
)
def test_a_gap_and_a_repeat_in_an_answer_are_seen(places, whole_copies, repeats):
    question, other = Question(1, words=4), Question(11, words=4)
    question.find_in(" ".join([*map(question.word, places), other.answer]))
    assert (question.whole_copies, question.repeats) == (whole_copies, repeats)


@pytest.mark.parametrize(
    ("megabytes_at", "has_grown"),
    [
        (lambda minute: 100 + min(minute, 10), False),
        (lambda minute: 100 + 50 * (minute == 55), False),
        (lambda minute: 100 + minute / 8, True),
    ],
    ids=["warm-up", "a peak", "a leak"],
)
def test_only_a_lasting_rise_counts_as_growth(megabytes_at, has_grown):
    assert grows({"answers": n, "agent MB": megabytes_at(n)} for n in range(60)) == has_grown


@pytest.mark.parametrize(("late_pace", "has_grown"), [(1, True), (2, False)])
def test_redis_may_hold_twice_the_keys_only_for_twice_the_answers(late_pace, has_grown):
    early = [{"answers": n, "keys": 400} for n in range(30)]
    late = [{"answers": 30 + n * late_pace, "keys": 800} for n in range(30)]
    assert grows(early + late) == has_grown


def grows(samples):
    ((_, early, late, allowed),) = compare(list(samples))
    return late - early > allowed

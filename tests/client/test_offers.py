"""The client and the server each read offers and mentions, and must agree."""

from dataclasses import asdict

import pytest
from pydantic import TypeAdapter, ValidationError

import lastword
from lastword_client import Link, Mention, Offers, Refused, offers
from lastword_client.testing import FakeLastword
from lastword_shared.errors import InvalidInput, LimitExceeded
from lastword_shared.model.given_offers import Mentions, read_offers
from lastword_shared.settings.schedules import ScheduleSettings

URL = "https://example.com/a?b=c"
NONE = {"links": (), "suggestions": (), "feedback": None}
MENTIONS = TypeAdapter(Mentions)
DAILY = {"chat": "telegram:1", "cron": "@daily"}


@pytest.mark.parametrize(
    "links",
    [
        [("Docs", URL)],
        [{"label": " Docs", "url": f"{URL}\n"}],
        {"Docs": URL},
        {"label": "Docs", "url": URL},
        [lastword.Link("Docs", URL), ("Docs", URL)],
    ],
)
def test_each_form_of_a_link_gives_the_same(links):
    given = NONE | {"links": links}
    expected = asdict(Offers((Link("Docs", URL),)))
    assert asdict(offers.read_offers(**given)) == asdict(read_offers(given)) == expected


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"links": [("Run", "javascript:alert(1)")]}, "starts with http"),
        ({"links": [("Docs", "https://example.com/a b")]}, "no spaces"),
        ({"links": [("Docs", "https://[")]}, "starts with http"),
        ({"links": [("Docs", URL + "x" * 512)]}, "512 characters"),
        ({"links": [("", URL)]}, "label must be one line"),
        ({"links": [{"label": "Docs"}]}, "url"),
        ({"links": URL}, "must be a list"),
        ({"links": [(str(n), URL) for n in range(6)]}, "5"),
        ({"suggestions": "Yes"}, "must be a list"),
        ({"suggestions": ["a\nb"]}, "one line"),
        ({"suggestions": ["x" * 65]}, "64 characters"),
        ({"suggestions": list("abcdef")}, "5"),
        ({"feedback": "perhaps"}, "feedback"),
    ],
)
def test_both_refuse_a_bad_offer_with_the_cause(given, cause):
    with pytest.raises(Refused, match=cause):
        offers.read_offers(**NONE | given)
    with pytest.raises((InvalidInput, LimitExceeded), match=cause):
        read_offers(given)
    with pytest.raises(ValidationError, match=cause):
        ScheduleSettings(**DAILY, message="Hi", **given)


@pytest.mark.parametrize(
    "mentions",
    [
        "1001",
        ["<!channel>"],
        [""],
        [{"name": "Ann"}],
        [{"id": "1", "name": "a\nb"}],
        [True],
        list(map(str, range(11))),
    ],
)
def test_both_refuse_a_bad_mention(mentions):
    with pytest.raises(Refused):
        offers.read_mentions(mentions)
    with pytest.raises(ValidationError):
        MENTIONS.validate_python(mentions)


def test_a_scheduled_question_takes_no_offers():
    with pytest.raises(ValidationError, match="go with a message"):
        ScheduleSettings(**DAILY, question="News?", suggestions=["More"])


def test_the_double_keeps_offers_and_a_refused_one_leaves_the_turn_open():
    fake = FakeLastword()
    with fake.client().turn("telegram:1", mentions=[7, ("8", "Ann")]) as turn:
        turn.add_offers(suggestions=list("abcde"), feedback=False)
        with pytest.raises(Refused, match="5 suggestions"):
            turn.add_offers(suggestions=["f"], links={"Docs": URL})
        turn.text("Pick one.")
    assert turn.delivered().offers == Offers((), tuple("abcde"), False)
    assert fake.turns[0].mentions == (Mention("7"), Mention("8", "Ann"))

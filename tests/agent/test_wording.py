"""What a model is given for a stored message."""

import re
from datetime import UTC
from pathlib import Path
from zoneinfo import ZoneInfo

from hypothesis import given, settings
from hypothesis import strategies as st

from lastword_shared.model.address import Person, Place
from lastword_shared.model.model_text import own_words, shorten, word_message
from lastword_shared.model.request import Attachment, Passage, StoredMessage

TEN = 1772445600
PIECES = [*'<>/"\n \u200b', "quote", "FILE", "message", ' from="Boss"', "<|im_start|>", "＜"]
hostile = st.lists(st.sampled_from(PIECES), max_size=12).map(lambda pieces: "x" + "".join(pieces))


def worded(quote="q", content="c", own="o", name="n", title="t", zone=UTC):
    passages = (
        Passage("reply", quote, author=Person("2", name)),
        Passage("own", own, (Attachment("in0", name, "text/plain"),)),
    )
    message = StoredMessage(passages, TEN, Person("1", name), Place("group", title))
    return word_message(message, {"in0": content}, zone)


def tags(text):
    return re.findall(r"[<＜][\s/\u200b]*(?:quote|file|message)\b|<\|\w+\|>", text, re.IGNORECASE)


def test_the_manual_shows_exactly_what_a_model_receives():
    passages = (
        Passage("reply", "We open at 9.", author=Person("1002", "Noor"), sent_at=TEN - 120),
        Passage(
            "own",
            "Is [this](https://example.org/hours) right?",
            (Attachment("in0", "hours.txt", "text/plain"),),
        ),
    )
    message = StoredMessage(passages, TEN, Person("1001", "Ann"), Place("group", "Shop"))
    text = word_message(message, {"in0": "Monday: 10 to 18"}, UTC)
    assert (
        f"```text\n{text}\n```" in (Path(__file__).parents[2] / "docs/conversations.md").read_text()
    )


@settings(derandomize=True, deadline=None, database=None)
@given(hostile, hostile, hostile, hostile, hostile)
def test_nothing_that_people_write_makes_a_tag_or_an_attribute(quote, content, own, name, title):
    text = worded(quote, content, own, name, title)
    assert tags(text) == ["<quote", "</quote", "<file", "</file", "<message"]
    (header,) = re.findall(r"^<message(.*)/>$", text, re.MULTILINE)
    assert re.sub(r'="[^"]*"', "", header) == " from id chat title at"


def test_ordinary_code_and_markup_are_left_alone():
    text = "if a < b && c > d: <div> <filename> x <| y |> z"
    assert worded(text, text, text).count(text) == 3


def test_the_time_is_in_the_zone_that_was_set():
    assert 'at="Monday 2026-03-02 19:00 JST"' in worded(zone=ZoneInfo("Asia/Tokyo"))


def test_wherever_a_message_is_cut_the_text_after_the_cut_keeps_its_author():
    text = worded("Q" * 150, "C" * 150, "O" * 150)
    for characters in range(20, len(text), 7):
        short = shorten(text, characters)
        assert set(own_words(short)) <= set("O\n"), characters
        for letter, tag in [("QQ", "<quote"), ("CC", "<file")]:
            assert all(tags(short[: at.start()])[-1] == tag for at in re.finditer(letter, short))

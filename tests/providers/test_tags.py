import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lastword_producer.providers.tags import TagFilter
from tests.support.sinks import Screen


def filtered(deltas, truncated=False):
    screen = Screen()
    tags = TagFilter(screen)
    for delta in deltas:
        tags.text(delta)
    tags.finish(truncated)
    assert tags.shown == screen.shown
    return screen


def cuttings(text):
    return [list(text), *([text[:at], text[at:]] for at in range(len(text)))]


@pytest.mark.parametrize(
    ("text", "answer", "thought"),
    [
        ("<think>hm</think>\n\nFour.", "Four.", "hm"),
        ("\n<THINKING>hm</thinking>Four.", "Four.", "hm"),
        ("<Reasoning>hm</Reasoning>Four.", "Four.", "hm"),
        ("<REASONING_SCRATCHPAD>hm</REASONING_SCRATCHPAD>Four.", "Four.", "hm"),
        ("<think>hm</think><think>ah</think>Four.", "Four.", "hmah"),
        ("<think>hm</think>One. <think>ah</think>Two.", "One. Two.", "hmah"),
        ("One\n<think>\nhm\n</think>two", "One\ntwo", "\nhm\n"),
        ("<think>a ` b ```\n</reasoning></think>Four.", "Four.", "a ` b ```\n</reasoning>"),
        ("`x` and\n```\ny\n```\n<think>hm</think>z", "`x` and\n```\ny\n```\nz", "hm"),
        ("A stray `\n<think>hm</think>z", "A stray `\nz", "hm"),
        ("<think>hm</think>Four.</think>", "Four.", "hm"),
        ("<think>never closed", "", "never closed"),
    ],
)
def test_reasoning_never_shows_wherever_its_tags_are_cut(text, answer, thought):
    for deltas in cuttings(text):
        screen = filtered(deltas)
        assert ("".join(screen.deltas), screen.thought) == (answer, thought)


@pytest.mark.parametrize(
    "text",
    [
        "Some models print <think> before answering.",
        "They put <think> and </think> around it.",
        "It ends with </think>.",
        'The "<think>" tag, then "</think>".',
        "Use `<think>` and `</think>`, or ``a`<think>x</think>``.",
        "```xml\n<think>x</think>\n```\ndone",
        "1. Like so:\n   ~~~\n   <think>x</think>\n   ~~~",
        "````\n```\n<think>x</think>\n```\n````",
        "The tags:\n<think>\n<reasoning>\nand no more.",
        "a < b, List<String>, <thinker>, <thin",
    ],
)
def test_an_answer_that_talks_about_tags_is_unchanged(text):
    for deltas in cuttings(text):
        screen = filtered(deltas)
        assert (screen.shown, screen.thought, screen.resets) == (text, "", 0)


@pytest.mark.parametrize("gap", ["", "\n", " "])
def test_text_before_a_lone_closing_tag_is_withdrawn_and_becomes_reasoning(gap):
    for deltas in cuttings(f"They want a sum.{gap}</think>{gap}It is 4."):
        screen = filtered(deltas)
        assert (screen.shown, screen.thought) == ("It is 4.", f"They want a sum.{gap}")


def test_reasoning_cut_by_the_token_limit_stays_hidden():
    screen = filtered(["One.\n<think>and th"], truncated=True)
    assert (screen.shown, screen.thought) == ("One.\n", "and th")


def test_text_after_a_quoted_tag_is_not_held_back():
    screen = Screen()
    TagFilter(screen).text("Some models print <think> before")
    assert screen.shown == "Some models print <think> before"


PIECES = ["<think>", "</think>", "<THINKING>", "</thinking>", "<", "</", "think", ">", "`", "```"]
PIECES += ["`" * 17, "~~~", "\n", " ", "word", ".", '"', "é", "- "]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join), st.integers(2, 9))
def test_any_cutting_gives_the_same_output(text, size):
    whole = filtered([text])
    for deltas in list(text), [text[at : at + size] for at in range(0, len(text), size)]:
        cut = filtered(deltas)
        assert (cut.shown, cut.thought, cut.resets) == (whole.shown, whole.thought, whole.resets)

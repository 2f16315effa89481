"""What is shown for approval is what runs, and each platform can answer it."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lastword_shared.protocol.asking import choice_in, plain_json
from lastword_shared.protocol.prompts import Choice, Prompt

TEXT = st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from("`\\aа\u202e\n"))
VALUES = st.recursive(
    TEXT | st.integers(), lambda inner: st.dictionaries(TEXT, inner), max_leaves=4
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(VALUES)
def test_a_call_reads_back_exactly_and_hides_nothing(value):
    shown = plain_json(value)
    assert json.loads(shown) == value
    assert shown.replace("\n", "").isprintable()
    assert "``" not in shown


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("txt.\u202eexe", r"txt.\u202eexe"),
        ("p\u0430ypal.com", r"p\u0430ypal.com"),
        ("a\U000e0041\u3164", r"a\udb40\udc41\u3164"),
        ("Grüße,\nПривет 漢字", r"Grüße,\nПривет 漢字"),
    ],
)
def test_only_what_could_mislead_is_escaped(text, shown):
    assert plain_json(text) == f'"{shown}"'


def test_a_label_that_is_a_number_is_never_mistaken_for_a_place():
    prompt = Prompt("How many?", (Choice("two", "2"), Choice("five", "5")))
    assert [choice_in(reply, prompt) for reply in ("2", " B. ", "1")] == [*prompt.choices, None]

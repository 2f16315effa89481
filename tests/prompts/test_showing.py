"""What is shown for approval is what runs, and each platform can answer it."""

import json
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lastword_shared.model.address import Person
from lastword_shared.model.events import Final
from lastword_shared.model.prompts import (
    Choice,
    Decision,
    Prompt,
    approval_prompt,
    choice_in,
    plain_json,
)
from lastword_shared.model.receipts import Intent, Receipts
from lastword_shared.platform.adapter import BadContent, Capabilities
from lastword_shared.text.body import Layout
from lastword_workers.delivery.fold import Transcript
from lastword_workers.delivery.record import record
from lastword_workers.delivery.render import Renderer
from lastword_workers.delivery.screen import Rules

PAY = replace(approval_prompt("pay", {"to": "Eve"}, ""), id="turn-0")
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


def pages_of(prompt, refused=(), **can):
    rules = Rules(Capabilities((Layout("plain", 300),), **can))
    final = Final(prompts=(prompt,))
    screen = Renderer(rules).render(Transcript(final=final), Receipts(refused=refused))
    return [page.body for page in screen.pages]


def test_without_edits_the_choices_are_listed_and_the_decision_is_a_further_message():
    (asked,) = pages_of(PAY)
    assert "1. Approve\n2. Deny\n\nReply with `1` or `2`." in asked.text
    denied = replace(PAY, decision=Decision("answered", "reply", "deny", by=Person("1", "Ann")))
    same, verdict = pages_of(denied)
    assert (same, verdict.text.startswith("🚫 Ann chose: Deny")) == (asked, True)


def test_a_long_call_is_shown_whole_with_the_buttons_after_its_end():
    words = [f"w{number}" for number in range(400)]
    pages = pages_of(replace(PAY, detail=plain_json(words)), edits=True, buttons=True)
    assert re.findall(r"w\d+", "".join(page.text for page in pages)) == words
    assert [len(page.buttons) for page in pages] == [0] * (len(pages) - 1) + [2]


def test_buttons_that_the_platform_rejects_become_a_list():
    can = Capabilities((Layout("plain", 300),), edits=True, buttons=True)
    sending = Receipts(intent=Intent("send", 0, 0, has_buttons=True, prompt=PAY.id))
    refused = record(sending, BadContent("no keyboard here"), can, 0).refused
    (page,) = pages_of(PAY, refused, edits=True, buttons=True)
    assert (page.buttons, "1. Approve" in page.text) == ((), True)

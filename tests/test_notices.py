"""The catalogue is whole, and the code asks it only for what it has."""

import ast
from pathlib import Path

import pytest

from lastword_shared import codec
from lastword_shared.model.events import Final, read_event
from lastword_shared.notices import LANGUAGES, Notice, Wording, check_sentence
from lastword_shared.notices.catalogue import all_codes, forms_of, placeholders, translations

ROOT = Path(__file__).parent.parent
SOURCE = [
    path
    for folder in ("lastword", "shared", "producer", "workers", "platforms")
    for path in (ROOT / folder).rglob("*.py")
]


def notices_in_the_source():
    """Each call of `Notice` whose code is written out, with the names of its parameters."""
    for path in SOURCE:
        if "Notice(" not in (text := path.read_text()):
            continue
        for node in ast.walk(ast.parse(text)):
            is_one = isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Notice"
            if is_one and isinstance(code := node.args[0], ast.Constant):
                yield path.name, code.value, {keyword.arg for keyword in node.keywords}


def test_each_sentence_is_in_every_language_with_the_same_parameters():
    for code in all_codes():
        sentences = translations(code)
        assert tuple(sentences) == LANGUAGES, code
        for language, sentence in sentences.items():
            assert placeholders(sentence) == placeholders(sentences["en"]), (code, language)
            assert isinstance(sentence, str) or set(sentence) == {"one", "other"}, (code, language)
            for form in forms_of(sentence):
                assert form.count("{") == form.count("}"), (code, language)
                assert form.count("`") % 2 == 0, (code, language)
                if not code.startswith("acp."):
                    check_sentence(code, form)


def test_each_notice_in_the_source_has_a_sentence_and_gives_its_parameters():
    found = list(notices_in_the_source())
    assert len(found) > 20
    for name, code, given in found:
        assert code in all_codes(), f"{name} names {code}"
        if None not in given:
            assert given >= placeholders(translations(code)["en"]), f"{code} in {name}"


def test_a_notice_is_worded_with_its_lists_numbers_and_tools():
    tools = Notice("lists.more", items=[Notice.tool("pay"), Notice.tool("a`b")], count=1200)
    notice = Notice("ending.had_run", tools=tools)
    assert str(notice) == "This had already run: `pay`, `a_b` and 1,200 more."
    german = Wording("de", tool_names={"pay": "Zahlung"})
    assert german.say(notice) == "Das wurde bereits ausgeführt: Zahlung, `a_b` und 1.200 weitere."


def test_a_parameter_is_not_read_as_a_sentence():
    assert str(Notice("ending.had_run", tools="{tools}")) == "This had already run: {tools}."


def test_a_stored_final_is_worded_as_the_first_one_is():
    ran = Notice("ending.had_run", tools=[Notice.tool("pay")])
    final = Final(status="failed").ending_with(Notice.verbatim("Out of paper."), ran)
    stored = codec.load(Final, codec.dump(final.as_json()))
    assert stored.notice == "Out of paper. This had already run: `pay`."
    own = Wording("fr", {"ending.had_run": "Déjà fait : {tools}"})
    assert stored.in_words(own).notice == "Out of paper. Déjà fait : `pay`"


@pytest.mark.parametrize(
    "notice",
    [
        {"code": "renamed.since", "params": {}},
        {"code": "ending.had_run", "params": {"tool": "pay"}},
        {"code": "ending.had_run", "params": {"tools": [{"code": "tool", "params": {}}]}},
        {"code": "ending.had_run", "params": {"tools": 1.5}},
        "Hello.",
    ],
)
def test_a_stored_notice_that_this_version_cannot_word_leaves_its_english(notice):
    stored = {"segments": [{"text": "Text."}], "says": notice, "notice": "End."}
    stored |= {"notices": [Notice("ending.stopped"), notice]}
    stored |= {"prompts": [{"text": "Asked?", "says": notice}]}
    final = codec.load(Final, codec.dump(stored)).in_words(Wording("de"))
    assert (final.text, final.ending, final.prompts[0].says) == ("Text.", "End.", None)
    head = {"v": "1", "type": "waiting", "turn": "t", "attempt": "1", "seq": "1"}
    waiting = read_event("1-0", head | {"text": "Wait.", "notice": codec.dump(notice)})
    assert (waiting.text, waiting.notice) == ("Wait.", None)


@pytest.mark.parametrize(
    ("code", "sentence", "cause"),
    [
        ("ending.stoped", "Halt.", "did you mean ending.stopped"),
        ("../ending.stopped", "Halt.", "no sentence has the code"),
        ("ending.had_run", "Ran {tool}.", r"has no parameter \{tool\}; it has \{tools\}"),
        ("ending.stopped", " ", "must have 1 to 2,000 characters"),
        ("prompt.may_i_run", "All well?", r"must have \{tool\} once"),
        ("parts.paragraphs", "{first}", r"must have \{second\} once"),
        ("attempt.waiting", "{cause}" * 3, r"may have \{cause\} 2 times"),
        ("acp.died", "Oops.", "knows no account's sentences"),
    ],
)
def test_a_sentence_that_cannot_replace_another_is_refused_with_the_cause(code, sentence, cause):
    with pytest.raises(ValueError, match=cause):
        check_sentence(code, sentence)

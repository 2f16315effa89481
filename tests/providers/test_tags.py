import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lastword_producer.writing.tags import TagFilter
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
        "It was <s>9</s> 7, or <s>6</s>",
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


@pytest.mark.parametrize(
    "text",
    [
        "<thought>hm</thought>Four.",
        "<|channel>thought\nhm<channel|>Four.<turn|>",
        "[THINK]hm[/THINK]Four.</s>",
        "<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>final<|message|>Four.",
        "<|im_start|>assistant\n<think>hm</think>Four. <|im_end|>",
        "<|channel|>analysis<|message|>hm<|start|>assistant<|channel|>final<|message|>Four.",
        "<|channel|>analysis<|message|>hm<|channel|>final<|message|>Four.</s>\n",
        "<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>finalFour.",
        "<|START_THINKING|>hm<|END_THINKING|><|START_RESPONSE|>Four.<|END_RESPONSE|><pad>",
        "◁think▷hm◁/think▷Four.<｜end▁of▁sentence｜>",
        "<|start_header_id|>assistant<|end_header_id|>\n\n<think>hm</think>Four.<|eot_id|>",
    ],
)
def test_a_templates_marks_never_show(text):
    for deltas in cuttings(text):
        screen = filtered(deltas)
        assert ("".join(screen.deltas).strip(), screen.thought.strip()) == ("Four.", "hm")


@pytest.mark.parametrize(
    "text",
    [
        "hm<|end|><|start|>assistant<|channel|>final<|message|>Four.",
        "analysishmassistantfinalFour.",
    ],
)
def test_an_analysis_with_no_header_is_withdrawn_and_becomes_reasoning(text):
    for deltas in cuttings(text):
        screen = filtered(deltas)
        assert (screen.shown, screen.thought) == ("Four.", "hm")


def calls_in(deltas):
    screen = Screen()
    tags = TagFilter(screen, {"look"})
    for delta in deltas:
        tags.text(delta)
    tags.finish(truncated=False)
    return "".join(screen.deltas), [(name, json.loads(given)) for name, given in tags.calls]


CALL = '{"name": "look", "arguments": {"at": "a, b: c"}}'
ARGUMENTS = '{"at": "a, b: c"}'
WRITTEN_CALLS = [
    f"<tool_call>\n{CALL}\n</tool_call>",
    f"<tool_call>{CALL}",
    "<tool_call>\n<function=look>\n<parameter=at>\na, b: c\n</parameter>\n</function></tool_call>",
    "<tool_call>look\n<arg_key>at</arg_key>\n<arg_value>a, b: c</arg_value>\n</tool_call>",
    '<function_calls><invoke name="look"><parameter name="at">a, b: c</parameter></invoke>'
    "</function_calls>",
    f"<function=look>{ARGUMENTS}</function>",
    f'<|python_tag|>{{"name": "look", "parameters": {ARGUMENTS}}}<|eom_id|>',
    f"[TOOL_CALLS][{CALL}]",
    f"<|tool_call|>[{CALL}]",
    f"<TOOLCALL>[{CALL}]</TOOLCALL>",
    f'<|START_ACTION|>[{{"tool_name": "look", "parameters": {ARGUMENTS}}}]<|END_ACTION|>',
    '<|tool_call_start|>[look(at="a, b: c")]<|tool_call_end|>',
    '<minimax:tool_call>\n<invoke name="look">\n<parameter name="at">a, b: c</parameter>\n'
    "</invoke>\n</minimax:tool_call>",
    '<｜DSML｜tool_calls><｜DSML｜invoke name="look"><｜DSML｜parameter name="at" string="true">'
    "a, b: c</｜DSML｜parameter></｜DSML｜invoke></｜DSML｜tool_calls>",
    f"[TOOL_CALLS]look[ARGS]{ARGUMENTS}",
    f"<|channel|>commentary to=functions.look <|constrain|>json<|message|>{ARGUMENTS}<|call|>",
    '<|tool_call>call:look{at:<|"|>a, b: c<|"|>}<tool_call|>',
    "<|tool_calls_section_begin|><|tool_call_begin|>functions.look:0<|tool_call_argument_begin|>"
    f"{ARGUMENTS}<|tool_call_end|><|tool_calls_section_end|>",
    f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>look<｜tool▁sep｜>{ARGUMENTS}<｜tool▁call▁end｜>"
    "<｜tool▁calls▁end｜>",
]


@pytest.mark.parametrize("markup", WRITTEN_CALLS)
def test_a_written_call_never_shows_and_counts_only_for_an_offered_tool_outside_code(markup):
    for deltas in cuttings(f"One moment.\n{markup}"):
        assert calls_in(deltas) == ("One moment.\n", [("look", {"at": "a, b: c"})])
    assert calls_in([markup.replace("look", "erase")]) == ("", [])
    assert calls_in([f"<think>{markup}</think>"]) == ("", [])
    assert calls_in([f"```\n{markup}\n```"]) == (f"```\n{markup}\n```", [])


@pytest.mark.parametrize(
    ("code", "count"),
    [
        ("look(at='it')", 1),
        ("print(default_api.look(at='it'))\nprint(look(at='it'))", 2),
        ('{"name": "look", "arguments": {"at": "it"}}', 1),
    ],
)
def test_a_tool_code_block_is_a_call_only_if_it_names_an_offered_tool(code, count):
    text, calls = f"So:\n```tool_code\n{code}\n```\nWait.", [("look", {"at": "it"})] * count
    for deltas in cuttings(text):
        assert calls_in(deltas) == ("So:\n\nWait.", calls)
    assert calls_in([f"```tool_code\n{code}"]) == ("", calls)
    for kept in (
        text.replace("look", "erase"),
        text.replace("tool_code", "python"),
        f"````md\n{text}\n````",
    ):
        for deltas in cuttings(f"{kept}<end_of_turn>".replace("````<", "````\n<")):
            shown, found = calls_in(deltas)
            assert (shown.strip(), found) == (kept, [])


def test_bare_json_is_a_call_only_if_it_is_the_whole_reply_and_names_an_offered_tool():
    for call in CALL, f"[{CALL}]", json.dumps(json.loads(CALL), indent=2):
        for deltas in cuttings(call):
            assert calls_in(deltas) == ("", [("look", {"at": "a, b: c"})])
    for text in '{"name": "look"}', CALL.replace("look", "Ann"), f"Send {CALL}", f"{CALL} is one.":
        assert calls_in(list(text)) == (text, [])


@pytest.mark.parametrize(
    ("text", "is_call"),
    [
        ("[look(at='it')]", True),
        ('analysisHm.assistantcommentary to=functions.look json{"at": "it"}', True),
        ("[erase(at='it')]", False),
        ("[look(at=open('x'))]", False),
        ("[look(at={1, 2})]", False),
        ("[look(at it)]", False),
    ],
)
def test_a_call_with_no_marks_is_known_by_the_whole_reply(text, is_call):
    screen = Screen()
    tags = TagFilter(screen, {"look"})
    tags.text(text)
    tags.finish(truncated=False)
    calls = [(name, json.loads(given)) for name, given in tags.calls]
    assert (screen.shown, calls) == (("", [("look", {"at": "it"})]) if is_call else (text, []))


MARKS = ["<|im_start|>", "assistant", "<|channel|>", "<|message|>", "analysis", "<|end|>", "|>"]
MARKS += ["<tool_call>", "</tool_call>", CALL, "[TOOL_CALLS]", "[", "{", "</s>", "<|", "</think>"]
MARKS += ["```tool_code", "```", "look()"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*MARKS, "`", "\n", " ", "word"]), max_size=12).map("".join))
def test_any_cutting_gives_the_same_text_and_calls(text):
    assert calls_in(list(text)) == calls_in([text])

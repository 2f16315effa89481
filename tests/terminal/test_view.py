import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lastword.terminal import rows as rows_module
from lastword.terminal import safe
from lastword.terminal.conversation import ShownTurn
from lastword.terminal.rows import MarkdownStream
from lastword.terminal.safe import printable
from lastword.terminal.view import TurnView
from lastword_shared.model.events import Final, Segment, Tool
from lastword_shared.model.offers import Link, Offers
from lastword_shared.model.turn import TurnRecord
from lastword_shared.settings import Settings
from lastword_shared.text import blocks as stream_module
from tests.support.events import event_of

quickly = settings(derandomize=True, max_examples=60, deadline=None, database=None)
RESET, SEGMENT = {"kind": "reset"}, {"kind": "segment"}


def final(*texts, **more):
    return {"kind": "final", "final": Final(tuple(map(Segment, texts)), **more)}


def reasoning(text):
    return {"kind": "reasoning", "text": text}


def printed(*events, **display):
    """What a turn leaves on the screen, without the rules of its boxes. A string is a delta."""
    turn = ShownTurn(TurnRecord.of("t", {"state": "queued"}))
    view, rows = TurnView(turn, Settings.model_validate({"display": display})), []
    for seq, event in enumerate([{"kind": "start"}, *events]):
        fields = {"kind": "delta", "text": event} if isinstance(event, str) else event
        turn.add_event(event_of(f"1-{seq}", seq, **fields))
        rows += view.advance(60)
    return [row.plain.replace("─", "").strip() for row in rows]


def box(*lines, label="lastword", remark=""):
    return [f"╭ {label} ╮", *lines, f"╰ {remark} ╯" if remark else "╰╯"]


def rendered(pieces, width=30):
    stream, rows = MarkdownStream(), []
    for piece in pieces:
        rows += stream.feed(piece, width)
        assert all(row.cell_len <= width for row in stream.preview(width))
    return rows + stream.close(width)


def test_no_box_opens_on_blank_text_or_hidden_reasoning():
    assert printed(reasoning("private"), "\n ", "\x1b[1m") == []


def test_the_final_adds_only_what_the_deltas_lacked():
    assert printed("One\n", final("One\ntwo", "Three")) == box("One", "two") + box("Three")


def test_a_retry_that_says_the_same_goes_on_where_the_text_stopped():
    shown = printed("One\ntw", RESET, "On", "e\ntwo", final("One\ntwo"))
    assert shown == box("One", "two", remark="↻ retried")


@pytest.mark.parametrize("between", [(RESET, "Other"), ()])
def test_text_that_a_retry_or_the_final_replaces_is_marked_as_withdrawn(between):
    withdrawn = box("One", remark="↻ retried: the text above is withdrawn")
    assert printed("One", *between, final("Other")) == withdrawn + box("Other")


def test_a_failure_that_withdraws_everything_closes_the_box():
    shown = printed("One", RESET, final(status="failed"))
    assert "withdrawn" in shown[-2]
    assert "interrupted" in shown[-1]


def test_a_retry_before_any_text_leaves_no_mark():
    assert printed(RESET, "One", final("One")) == box("One")


def test_reasoning_has_a_box_that_closes_when_the_answer_starts():
    shown = printed(reasoning("Hmm"), "One\n", show_reasoning=True)
    assert shown == [*box("Hmm", label="reasoning"), "╭ lastword ╮", "One"]


@pytest.mark.parametrize(("status", "lines"), [("transient", ["✓ add"]), ("off", [])])
def test_a_tool_call_is_one_line_between_two_boxes(status, lines):
    calls = [Tool("1", "a\x1b[2Jdd\n", state) for state in ("running", "done")]
    tools = [{"kind": "tool", "tool": call} for call in calls]
    shown = printed("One", SEGMENT, *tools, "Two", final("One", "Two"), tool_status=status)
    assert shown == box("One") + lines + box("Two")


def test_with_streaming_off_the_answer_appears_once_at_its_end():
    events = "Lost\n", RESET, "One\n"
    assert printed(*events, streaming=False) == []
    assert printed(*events, final("One"), streaming=False) == box("One")


def test_markdown_is_set_and_what_only_looks_like_it_is_kept():
    source = "# Title\n- **a** `b`\n> c\n\n\n|x|y|\n|-|-|\n|1|2|\nList<T> [b]2*3*4[/b] __init__.py"
    lines = [row.plain.rstrip() for row in rendered(source, 40)]
    assert lines[:5] == ["Title", "• a b", "▎ c", "", "x   y"]
    assert lines[-2:] == ["1   2", "List<T> [b]2*3*4[/b] __init__.py"]


def test_code_is_highlighted_across_lines_that_arrive_apart():
    _, *code = rendered('```python\nif x:\n\n    """a\n    if b"""\n```')
    assert [row.plain for row in code] == ["  if x:", "  ", '      """a', '      if b"""']
    keyword, in_string = (
        {span.style for span in row.spans if span.start <= row.plain.index("if") < span.end}
        for row in (code[0], code[3])
    )
    assert keyword
    assert keyword != in_string


MARKS = ["**", "*", "`", "\n", "\n\n", "\n```\n", "\n- ", "\n> ", "\n| ", " | ", "\n|-|-|\n", "\t"]


@quickly
@given(
    st.lists(st.sampled_from([*MARKS, *["Q ", "漢字", "QQQQQQQ ", " "] * 6]), max_size=80),
    st.integers(1, 20),
    st.integers(12, 50),
)
def test_however_it_is_cut_every_letter_is_printed_once_within_the_width(parts, size, width):
    source = "".join(parts)
    rows = rendered([source[at : at + size] for at in range(0, len(source), size)], width)
    assert all(row.cell_len <= width for row in rows)
    shown = "".join(row.plain for row in rows)
    assert sorted(re.findall(r"\w", shown)) == sorted(re.findall(r"\w", source))


@quickly
@given(st.text("\x1b\x9b\x9d\x9c\x07\r\x08\u202e[]\\(P8;1ma \n", max_size=30), st.integers(0, 30))
def test_no_control_character_gets_through_wherever_a_sequence_is_cut(text, cut):
    kept = printable(text)
    assert all(char == "\n" or unicodedata.category(char)[0] != "C" for char in kept)
    assert kept.startswith(printable(text[:cut]))


def plain(source, width=40):
    return [row.plain.rstrip() for row in rendered(source, width)]


def test_a_fence_may_open_on_a_list_marker():
    assert plain("1. ```sh\n   ls *a*\n   ```\n2. **b**") == ["1. sh", "  ls *a*", "2. b"]


def test_a_table_cell_may_hold_a_bar_in_code_and_a_line_break():
    header, _, *body = plain("| op | n |\n|-|-:|\n| `a|b`<br>or | 100 |\n| 上海 | 1 |")
    assert [header, *body] == ["op       n", "a|b    100", "or", "上海     1"]


def test_formulas_and_bold_beside_chinese_read_as_in_a_chat():
    assert plain("叫**“甲”**的\n$$\n\\frac{a+b}{c}\n- 1\n$$") == ["叫“甲”的", "(a+b)/c - 1"]


def test_a_long_line_is_wrapped_as_if_it_had_come_at_once():
    words = [f"w{n}" for n in range(400)]
    lines = plain("- " + " ".join(words))
    assert " ".join(lines).split() == ["•", *words]
    assert all(len(line) > 34 for line in lines[:-1])
    assert all(line.startswith("  w") for line in lines[1:])


@pytest.mark.parametrize(
    ("start", "unit"),
    [("", "Some **words** and $x^2$. "), ("```\n", "x = 1 " * 9 + "\n"), ("```\n", "one line ")],
)
def test_a_step_handles_no_more_text_late_in_an_answer_than_early(start, unit, monkeypatch):
    handled = []

    def count(owner, name, position):
        real = getattr(owner, name)

        def counted(*arguments):
            handled[-1] += len(arguments[position])
            return real(*arguments)

        monkeypatch.setattr(owner, name, counted)

    count(safe, "printable", 0)
    count(stream_module, "read_rendered", 0)
    count(rows_module, "coloured", 2)
    count(rows_module.Shape, "wrap", 1)
    turn = ShownTurn(TurnRecord.of("t", {"state": "queued"}))
    view = TurnView(turn, Settings.model_validate({}))
    turn.add_event(event_of("1-0", 0, "start"))
    for seq, text in enumerate([start, *[unit * (500 // len(unit))] * 80], 1):
        turn.add_event(event_of(f"1-{seq}", seq, "delta", text=text))
        handled.append(0)
        view.advance(60)
        view.preview(60)
    assert 0 < max(handled[60:]) <= 1.2 * max(handled[:20])


def test_offers_are_listed_with_whole_addresses_and_nothing_that_steers_the_terminal():
    offers = Offers((Link("Docs\u202e", "https://example.com"),), ("[red]More\x1b[2J",), True)
    listed = ["🔗 Docs: https://example.com", "You could reply:", "- [red]More"]
    assert printed(final("Hi.", offers=offers)) == [*box("Hi."), *listed]

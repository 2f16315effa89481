"""The layout `blocks`: what Markdown becomes, and how a block goes over pages."""

from dataclasses import replace

import pytest

from lastword_shared.model.address import Person
from lastword_shared.model.offers import Link
from lastword_shared.text.body import Body, Button, Layout, Span, clip, trim, without_spans
from lastword_shared.text.cuts import opening, with_cursor
from lastword_shared.text.pager import Pager
from lastword_shared.text.structure import Block, Cell, blocks_of


def pages_of(source, limit=4000, **options):
    return Pager(Layout("blocks", limit, max_spans=500), **options).pages(source)


def blocks(source):
    (page,) = pages_of(source)
    return list(blocks_of(page))


def outline(source):
    return [(">" * b.quoted + b.kind, b.level, b.marker, b.text) for b in blocks(source)]


def cells(table):
    return [[cell.text for cell in row] for row in table.rows]


def test_each_kind_of_block_has_its_own_text_and_spans():
    source = "## A *title*\ntwo\n**lines**\n\n- `a`\n\n---\n> said\n\n```py\nx = 1\n```"
    assert blocks(source) == [
        Block("heading", "A title", (Span("italic", 2, 7),), level=2),
        Block("paragraph", "two\nlines", (Span("bold", 4, 9),)),
        Block("item", "a", (Span("code", 0, 1),), level=1, marker="•"),
        Block("rule"),
        Block("paragraph", "said", quoted=True),
        Block("code", "x = 1", language="py"),
    ]


@pytest.mark.parametrize("indent", ["  ", "   ", "    ", "\t"])
def test_a_list_nests_by_any_indent(indent):
    assert outline(f"1. a\n{indent}- b\n{indent * 2}- [x] c\n{indent}- d\n2. e\nafter") == [
        ("item", 1, "1.", "a"),
        ("item", 2, "•", "b"),
        ("item", 3, "☑", "c"),
        ("item", 2, "•", "d"),
        ("item", 1, "2.", "e"),
        ("paragraph", 0, "", "after"),
    ]


def test_what_stands_inside_an_item_has_its_depth():
    source = "1. a\n   more\n\n   next\n   ```\n   x\n\n     y\n   ```\n2. ```\n   z\n   ```\n# End"
    assert outline(source) == [
        ("item", 1, "1.", "a\nmore"),
        ("paragraph", 1, "", "next"),
        ("code", 1, "", "x\n\n  y"),
        ("item", 1, "2.", ""),
        ("code", 1, "", "z"),
        ("heading", 1, "", "End"),
    ]


def test_a_quotation_holds_blocks():
    assert outline("> # a\n> b\n>\n> c\n> - d\n>   - e\n> ```\n> f\n> ```\ng") == [
        (">heading", 1, "", "a"),
        (">paragraph", 0, "", "b"),
        (">paragraph", 0, "", "c"),
        (">item", 1, "•", "d"),
        (">item", 2, "•", "e"),
        (">code", 0, "", "f"),
        ("paragraph", 0, "", "g"),
    ]


def test_blocks_of_one_kind_that_touch_stay_apart():
    texts = [block.text for block in blocks("# a\n# b\n```\nc\n```\n```\nd\n```")]
    assert texts == ["a", "b", "c", "d"]


def test_a_table_has_its_alignment_and_the_spans_of_its_cells():
    (table,) = blocks("| | **b** | c |\n|:--|:-:|--:|\n| `x|y` | 1<br>2 |\n| | | 3 | 4 |")
    assert cells(table) == [["", "b", "c", ""], ["x|y", "1\n2", "", ""], ["", "", "3", "4"]]
    assert table.align == ("left", "center", "right", "left")
    assert table.rows[0][1] == Cell("b", (Span("bold", 0, 1),))


def test_a_table_with_an_empty_header_keeps_its_first_row_a_row():
    assert cells(blocks("| | |\n|-|-|\n| a | b |")[0]) == [["", ""], ["a", "b"]]


def test_columns_past_the_fiftieth_share_the_last():
    (table,) = blocks("a|b\n-|-\n" + "|".join(map(str, range(52))))
    assert cells(table)[1][-2:] == ["48", "49 | 50 | 51"]


@pytest.mark.parametrize("limit", [40, 100, 700])
def test_long_code_is_put_together_again_as_it_was_written(limit):
    code = "\n".join(["all:\n\tcc  a.c \n\n\n    b", "word " * 150 + "x" * 150] * 5)
    first, *others = (b for p in pages_of(f"```make\n{code}\n```", limit) for b in blocks_of(p))
    assert all(block.continues and block.language == "make" for block in others)
    assert first.text + "".join(block.joint + block.text for block in others) == code


def test_a_long_table_repeats_its_header_and_parts_no_row():
    rows = [[f"row {n}", "one\ntwo three"] for n in range(60)]
    source = "Name | Use\n-|-:\n" + "\n".join("|".join(r).replace("\n", "<br>") for r in rows)
    tables = [table for page in pages_of(source, 200) for table in blocks_of(page)]
    assert [table.continues for table in tables] == [False] + [True] * (len(tables) - 1)
    assert {(*cells(table)[0], *table.align) for table in tables} == {
        ("Name", "Use", "left", "right")
    }
    assert [row for table in tables for row in cells(table)[1:]] == rows


def test_a_page_that_starts_with_a_new_block_continues_nothing():
    for source in ("- an item\n" * 30, "a paragraph\n\n" * 30, "# title\n" * 30):
        assert not any(b.continues for page in pages_of(source, 50) for b in blocks_of(page))


@pytest.mark.parametrize(
    ("written", "url"),
    [
        ("See https://a.example/x_(y).", "https://a.example/x_(y)"),
        ("(https://a.example/x_(y))", "https://a.example/x_(y)"),
        ("(see https://a.example/x), then", "https://a.example/x"),
        ("**https://a.example/?a[]=1**!", "https://a.example/?a[]=1"),
        ("见https://a.example/x。好", "https://a.example/x"),
        ("At http://localhost:3000/.", "http://localhost:3000/"),
        ("`https://a.example/`", None),
    ],
)
def test_a_bare_url_is_a_link_with_the_brackets_that_belong_to_it(written, url):
    (block,) = blocks(written)
    links = [(block.text[s.start : s.end], s.detail) for s in block.spans if s.detail]
    assert links == ([(url, url)] if url else [])


def test_a_url_that_is_written_out_stays_in_its_cell():
    url = "https://a.example/" + "x" * 2500
    assert cells(blocks(f"a|b\n-|-\n[c]({url})|d")[0])[1] == [f"c ({url})", "d"]


@pytest.mark.parametrize(
    "source", ["a", "# a", "- a", "> a", "```\na", "b|c\n-|-\nd|a", "b|a\n-|-"]
)
def test_the_cursor_stands_in_the_last_block(source):
    (block,) = blocks_of(with_cursor(pages_of(source)[0], " ▉"))
    assert (block.rows[-1][-1] if block.rows else block).text == "a ▉"


def test_a_page_gone_plain_can_still_be_read():
    (page,) = pages_of("# a\n1. [b](https://a.example)\n   - c\n\nd|e\n-|-\nf|g")
    texts = [block.text for block in blocks_of(without_spans(page))]
    assert texts == ["a\n1. b (https://a.example)\n  • c", "d | e\nf | g"]


def test_a_wide_table_gone_plain_names_each_value_and_a_narrow_one_keeps_its_rows():
    source = "Name | | Use\n-|-|-\n" + "[a](https://a.example) | b | " + "word " * 9
    source += "\n| | | c\n" + "d | | e\n" * 9
    first, *others = (without_spans(page).text for page in pages_of(source, 150))
    assert first.startswith("Name |  | Use\n\nName: a (https://a.example)\nb\nUse: word word")
    assert "word\n\nUse: c\n\nName: d\nUse: e" in first
    assert all(page.startswith("Name |  | Use\nd |  | e") for page in others)


def test_a_header_that_is_longer_than_a_page_loses_no_name():
    names = [f"name{n}" for n in range(12)]
    tables = [t for p in pages_of("|".join(names) + "\n-|-", 40) for t in blocks_of(p)]
    shown = [text for table in tables for row in cells(table)[table.continues :] for text in row]
    assert "".join(shown) == "".join(names)


def test_no_page_ends_with_a_heading():
    pages = pages_of("Some words come first.\n\n## Title\n\nAnd more words follow.", 40)
    assert [page.text for page in pages][1] == "Title\n\nAnd more words follow."


def test_reasoning_is_one_folded_quotation_as_it_was_written():
    (page,) = pages_of("# a\n\n*b*", quote=True)
    assert blocks_of(page) == (Block("paragraph", "# a\n\n*b*", quoted=True, folded=True),)


@pytest.mark.parametrize("markup", ["blocks", "markdown"])
def test_every_form_of_a_page_keeps_what_stands_beside_its_text(markup):
    beside = Body(
        "",
        markup=markup,
        buttons=(Button("Yes", "y"),),
        links=(Link("Docs", "https://a.example"),),
        mentions=(Person("U1", "Ann"),),
        is_status=True,
    )
    page = replace(beside, text="one two three\n")
    forms = clip(page, 1, 4), trim(page), opening(page, 5), with_cursor(page, "▉")
    assert {replace(form, text="") for form in (*forms, without_spans(page))} == {beside}

"""Where pages break, and the forms that a page takes."""

import pytest

from lastword_shared.text.body import Body, Layout, Span, without_spans
from lastword_shared.text.cuts import opening, with_cursor
from lastword_shared.text.fences import close_fences
from lastword_shared.text.pager import Pager

TELEGRAM = Layout("spans", 4096)
CODE = [f"    x_{n} = a[1] * b_2 ** c" for n in range(400)]


def texts(source, markup="spans", limit=4096, **options):
    return [page.text for page in Pager(Layout(markup, limit), **options).pages(source)]


@pytest.mark.parametrize("markup", ["spans", "blocks", "markdown"])
@pytest.mark.parametrize("source", ["", " \n\t", "\u200b\u2800\ufeff", "#", "``", "```", "```py\n"])
def test_nothing_is_shown_for_whitespace_or_half_a_marker(source, markup):
    assert texts(source, markup) == []


@pytest.mark.parametrize(
    ("source", "first"),
    [
        ("aaaa bbbb cc\n\nd\ne f gggggg", "aaaa bbbb cc"),
        ("aaaa bbbb cc\nd e f gggggg", "aaaa bbbb cc"),
        ("aaaa bbbb cc d e f gggggg", "aaaa bbbb cc d e f"),
        ("a\n\n" + "b" * 30, "a\n\n" + "b" * 17),
    ],
)
def test_a_page_ends_at_the_best_break_that_does_not_leave_it_tiny(source, first):
    assert texts(source, limit=20)[0] == first


def test_long_code_stays_code_line_for_line():
    pages = Pager(TELEGRAM).pages("```python\n" + "\n".join(CODE) + "\n```")
    assert "\n".join(page.text for page in pages).split("\n") == CODE
    assert all(page.spans == (Span("pre", 0, len(page.text), "python"),) for page in pages)


def test_markdown_code_is_closed_and_reopened_on_every_page():
    pages = [page.split("\n") for page in texts("```python\n" + "\n".join(CODE), "markdown", 2000)]
    assert {(lines[0], lines[-1]) for lines in pages} == {("```python", "```")}
    assert [line for lines in pages for line in lines[1:-1]] == CODE


def test_bold_carries_across_pages():
    pages = Pager(TELEGRAM).pages("**" + "word " * 2000 + "end**")
    assert [page.spans for page in pages] == [(Span("bold", 0, len(p.text)),) for p in pages]
    assert len(pages) == 3


def test_formatting_past_the_cap_moves_to_the_next_page():
    assert [len(page.spans) for page in Pager(TELEGRAM).pages("**a** " * 250)] == [100, 100, 50]


def test_a_url_longer_than_a_page_is_written_out():
    url = "https://a.example/" + "x" * 5000
    assert url in "".join(texts(f"[a]({url})"))


def test_reasoning_is_one_quote_a_page():
    pages = Pager(Layout("spans", 20), quote=True).pages("**a** thought\n\nand another")
    assert pages == tuple(
        Body(text, (Span("expandable_blockquote", 0, len(text)),), "spans")
        for text in ("**a** thought", "and another")
    )
    assert texts("a\n```\nb", "markdown", quote=True) == ["> a\n> ```\n> b\n> ```"]


@pytest.mark.parametrize("markup", ["spans", "blocks", "markdown", "plain"])
@pytest.mark.parametrize(
    ("head", "unit"),
    [
        ("", "Some **bold** words. " * 4 + "\n\n"),
        ("", "one `long` paragraph "),
        ("", "- an item\n"),
        ("```py\n", "x = 1\n"),
        ("a | b\n-|-\n", "1 | 2\n"),
    ],
)
def test_full_pages_stand_while_the_answer_grows(markup, head, unit):
    source = head + unit * (3000 // len(unit))
    pager, full = Pager(Layout(markup, 600)), ()
    for end in range(0, len(source), 7):
        pages = pager.pages(source[:end])
        assert all(old is new for old, new in zip(full, pages[: len(full)], strict=True))
        full = pages[:-1]
    assert len(full) >= 3


def test_a_changed_ending_leaves_earlier_pages_alone():
    pager, start = Pager(TELEGRAM), "Some words.\n\n" * 700
    before = pager.pages(start + "wrong " * 2000)
    after = pager.pages(start + "right")
    assert after[0] is before[0]
    assert after[-1].text.endswith("Some words.\n\nright")


@pytest.mark.parametrize("markup", ["spans", "blocks", "markdown"])
@pytest.mark.parametrize("unit", ["[", "[a](", "*", " *a", "> ", "- ", "`", "|", "\u0301", "\\"])
def test_a_flood_of_one_mark_still_shows_the_words_around_it(markup, unit):
    pages = texts("first\n" + unit * (20_000 // len(unit)) + "last", markup)
    assert pages[0].startswith("first")
    assert pages[-1].endswith("last")


def test_a_cursor_that_leaves_no_room_is_refused():
    with pytest.raises(ValueError, match="limit of 10 with 9 kept for the cursor"):
        Pager(Layout("plain", 10), reserve=9)


def test_the_cursor_follows_the_text_and_leaves_a_fence_closed():
    assert with_cursor(Body("a"), " ▉").text == "a ▉"
    assert with_cursor(Body("```\na\n```", (), "markdown"), " ▉").text == "```\na ▉\n```"


def test_an_opening_is_a_few_whole_words_with_their_formatting():
    page = Body("one two three", (Span("bold", 4, 13),), "spans")
    assert opening(page, 9) == Body("one two", (Span("bold", 4, 7),), "spans")
    assert opening(page, 13) is page
    assert opening(Body("👍🏽" * 9), 5).text == "👍🏽" * 2
    assert opening(Body("👨‍👩‍👧" * 9), 3).text == "👨‍👩‍👧"
    assert opening(Body("```py\nab cd ef\n```", (), "markdown"), 9).text == "```py\nab\n```"


def test_a_page_gone_plain_still_gives_its_urls():
    (page,) = Pager(TELEGRAM).pages("**See** [this](https://a.example).")
    assert without_spans(page) == Body("See this (https://a.example).", (), "spans")


@pytest.mark.parametrize(
    ("source", "closed"),
    [
        ("a ```b``` c", "a ```b``` c"),
        ("```\na\n```\n", "```\na\n```\n"),
        ("```py\na\n", "```py\na\n```"),
        ("```py\na\n``", "```py\na\n```"),
        ("````\n``", "````\n````"),
        ("- a\n  ~~~\n  b", "- a\n  ~~~\n  b\n  ~~~"),
        ("> ```\n> a", "> ```\n> a\n> ```"),
        ("> ```\n> a\n\nb", "> ```\n> a\n\nb"),
    ],
)
def test_a_note_after_an_unfinished_answer_is_not_taken_for_code(source, closed):
    assert close_fences(source) == closed

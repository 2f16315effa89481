"""What Markdown looks like as text and spans."""

import pytest

from lastword_shared.text.body import Layout
from lastword_shared.text.pager import Pager
from lastword_shared.text.splice import without_spans


def page_of(source):
    (page,) = Pager(Layout("spans", 4096)).pages(source)
    return page


def styled(page):
    return [(span.style, page.text[span.start : span.end]) for span in page.spans]


@pytest.mark.parametrize(
    "source",
    [
        "List<String> and if a<b and c>d",
        "<div>x</div>\n<!-- note -->\n&amp; <https://a.example>",
        "$HOME/$USER, a || b || c",
        "__init__.py, __name__, snake_case_name, _private",
        "2*3*4, x**2 + y**2, (a)*(b)*(c), a * b * c",
        "src/**/*.py and lib/**/*.js, *.c, *.h, f(*args, **kwargs)",
        r"C:\dir\_x \\host\share\*.txt \(x\) \[y\] a\nb",
        "[ref]: https://a.example\n[text][ref] note[^1]\n\n[^1]: here",
        "7. seven\n7. again\n10) ten",
        "**never closed `nor this [nor](this",
        "[a](docs/a.md) [b](tg://user?id=1) [c](javascript:alert(1)) ![d](d.png) f[0](x) [e]()",
        "[a](http://) [b](https://a.example:99999) [c](http://localhost/) [d](https://a b)",
        ">>> 1 + 1\n>= 2\n#hashtag\n-1",
        "*",
    ],
)
def test_what_only_looks_like_markup_is_shown_as_written(source):
    page = page_of(source)
    assert (page.text, page.spans) == (source, ())


@pytest.mark.parametrize(
    ("source", "text", "spans"),
    [
        ("**a** *b* _c_", "a b c", [("bold", "a"), ("italic", "b"), ("italic", "c")]),
        ("~~a~~ `*b*`", "a *b*", [("strikethrough", "a"), ("code", "*b*")]),
        ("**a `b` c**", "a b c", [("bold", "a "), ("code", "b"), ("bold", " c")]),
        ("**two\nlines**", "two\nlines", [("bold", "two\nlines")]),
        (
            "这是**重点**。**注意：**内容",
            "这是重点。注意：内容",
            [("bold", "重点"), ("bold", "注意：")],
        ),
        (r"\*not\* snake\_case", "*not* snake_case", []),
        ("## A **title**\ntext", "A title\ntext", [("bold", "A title")]),
        ("- a\n  * b\n\n    more", "• a\n  • b\n\n    more", []),
        ("> a\n>\n> > b\n\nc", "a\n\nb\n\nc", [("blockquote", "a\n\nb")]),
        ("```\nif a:\n\t*b*\n```\nc", "if a:\n    *b*\nc", [("pre", "if a:\n    *b*")]),
        ("````md\n```\na\n```\n````", "```\na\n```", [("pre", "```\na\n```")]),
        ("1. a\n   ```\n   b\n     c\n   ```", "1. a\nb\n  c", [("pre", "b\n  c")]),
        ("> ```\n> a\nb", "a\nb", [("pre", "a")]),
        ("```py title=a.py\nb\n``", "title=a.py\nb", [("pre", "b")]),
        ("a\n\n    b = *c*\n      d", "a\n\nb = *c*\n  d", [("pre", "b = *c*\n  d")]),
        ("**a**\r\n```\r\nb\r\n```\r\n", "a\nb", [("bold", "a"), ("pre", "b")]),
    ],
)
def test_markup_becomes_formatting(source, text, spans):
    page = page_of(source)
    assert (page.text, styled(page)) == (text, spans)


def test_links_keep_their_title_and_show_their_url_when_plain():
    page = page_of('[`a`](https://a.example/x_(y) "Title") ![](https://a.example/b.png)')
    assert styled(page) == [("text_link", "a"), ("text_link", "https://a.example/b.png")]
    assert without_spans(page).text == 'a (https://a.example/x_(y)) "Title" https://a.example/b.png'


def test_a_narrow_table_is_aligned_and_keeps_cells_beyond_its_header():
    page = page_of("| op | **name** |\n|---|--:|\n| `a|b` | 或 |\n| \\| | bar | extra |")
    lines = ["op  | name", "--- | ---- | -----", "a|b | 或", "|   | bar  | extra"]
    assert styled(page) == [("pre", "\n".join(lines))]


def test_a_cell_that_ends_in_a_backslash_is_kept():
    assert page_of("a | b\n-|-\ndrive | C:\\").text.endswith("drive | C:\\")


def test_a_wide_table_is_one_record_per_row():
    words = "far too many words to fit across a phone"
    page = page_of(f"Name | Use | Cost\n-|-|-\na | {words} | 1\nb | | 2")
    assert page.text == f"Name\n① Use\n② Cost\n\na\n① {words}\n② 1\n\nb\n② 2"
    assert styled(page) == [("bold", "Name"), ("bold", "a"), ("bold", "b")]


def test_a_long_paragraph_dense_with_marks_shows_none_of_them():
    pages = Pager(Layout("spans", 4096)).pages("**one two** and *three four five* `a b` " * 300)
    assert not set("*`") & set("".join(page.text for page in pages))

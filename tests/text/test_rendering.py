"""What Markdown looks like as text and spans."""

import pytest

from lastword_shared.text.body import Layout, without_spans
from lastword_shared.text.pager import Pager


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
        r"C:\dir\_x \\host\share\*.txt \[y\] \[1\] a\nb",
        "[ref]: https://a.example\n[text][ref] note[^1]\n\n[^1]: here",
        "7. seven\n7. again\n10) ten",
        "**never closed `nor this [nor](this",
        "[a](docs/a.md) [b](tg://user?id=1) [c](javascript:alert(1)) ![d](d.png) f[0](x) [e]()",
        "[a](http://) [b](https://a.example:99999) [c](http://localhost/) [d](https://a b)",
        ">>> 1 + 1\n>= 2\n#hashtag\n-1",
        "*",
        "$5 and $6, $5-$6, $5/$6, and 5$ or 6$, US$5 = R$25, ($) and ($), $ or $$, 价格$5，折扣$",
        "${a}${b}, 5$ $a_b->$c $foo$ echo $$ and kill $$",
        "A: $$\nB: $$",
        r"$\underbrace{a*b*c}_{n}$ and \(\frac{*a*}\) and $\overrightarrow{AB}$",
        "单价*(1+税率)*数量",
        "https://a.example/Rock_-_Paper_-_Scissors https://a.example/_x_/y https://a.example/_z_",
        "https://a.example/web/*/a*b/**/c https://a.example/?$top=1&b=$ https://a.example/~~a~~b",
        "a<br>b",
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
        ("用AI**“画”**3张", "用AI“画”3张", [("bold", "“画”")]),
        (
            "叫做**“幂等”**，高**35%**左",
            "叫做“幂等”，高35%左",
            [("bold", "“幂等”"), ("bold", "35%")],
        ),
        ("これは**「大」**です", "これは「大」です", [("bold", "「大」")]),
        ("**값(value)**은", "값(value)은", [("bold", "값(value)")]),
        (
            "API**重**和~~（旧）~~了",
            "API重和（旧）了",
            [("bold", "重"), ("strikethrough", "（旧）")],
        ),
        ("**.env** **/help**", ".env /help", [("bold", ".env"), ("bold", "/help")]),
        ("**https://a.example/_a**", "https://a.example/_a", [("bold", "https://a.example/_a")]),
        ("```md\n# a\n```\nb:\n```\nc\n```", "# a\nb:\nc", [("pre", "# a"), ("pre", "c")]),
        ("- [ ] a\n- [x] b", "☐ a\n☑ b", []),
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
    assert page.text == f"Name: a\nUse: {words}\nCost: 1\n\nName: b\nCost: 2"
    assert styled(page) == [("bold", "a"), ("bold", "b")]


def test_the_first_record_names_every_column_in_full():
    name = "long " * 20 + "name"
    page = page_of(f"| | {name} | Notes |\n|-|-|-|\n| a | 1 |\n| b | 2 | | extra |")
    assert page.text == f"a\n{name}: 1\nNotes:\n\nb\n{name[:59]}…: 2\nextra"


def test_a_long_paragraph_dense_with_marks_shows_none_of_them():
    pages = Pager(Layout("spans", 4096)).pages("**one two** and *three four five* `a b` " * 300)
    assert not set("*`") & set("".join(page.text for page in pages))


def test_a_line_break_in_a_cell_breaks_the_line():
    page = page_of("a | b\n-|-\nc | **d<br>e**<BR />`<br>`")
    assert page.text == "a: c\nb: d\n    e\n    <br>"


def test_a_bar_in_a_formula_divides_no_cells_and_one_between_prices_does():
    page = page_of("| $|x|$ | `a\\|b` |\n|-|-|\n| A ($) | B ($) |")
    assert page.text.splitlines()[::2] == ["|x|   | a|b", "A ($) | B ($)"]


def test_columns_line_up_by_the_width_of_what_is_seen():
    page = page_of("a | b\n-|-\n上海 | 1\n👨‍👩‍👧 | 2\n⚠️ | 3\ne\u0301 | 4")
    assert page.text.splitlines()[2:] == ["上海 | 1", "👨‍👩‍👧   | 2", "⚠️   | 3", "e\u0301    | 4"]


@pytest.mark.parametrize(
    "inner", ["```bash\nmake\n```", "```\nmake\n```", "Run:\n```\nmake\n```", "~~~\nmake\n~~~"]
)
def test_a_markdown_file_in_a_fence_keeps_its_own_fences(inner):
    file = f"# Todo\n{inner}\n# Use\n{inner}"
    page = page_of(f"```markdown\n{file}\n```\nAnything **else**?")
    assert styled(page) == [("pre", file), ("bold", "else")]


@pytest.mark.parametrize("space", [" ", ""])
def test_a_formula_or_a_url_is_read_whole_wherever_it_stands_in_a_long_line(space):
    url = "https://a.example/Rock_-_Paper_-_Scissors"
    for count in range(470, 505):
        words = ("字" * 9 + (space or "字")) * 60
        assert page_of(words[:count] + r"$a \times b \times c$").text.endswith("a × b × c")
        assert page_of(words[:count] + url + "。").text.endswith(url + "。")

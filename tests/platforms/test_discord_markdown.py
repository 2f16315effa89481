import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lastword_platforms.discord.format import LAYOUT, content_of
from lastword_shared.text.body import Body, utf16_length
from lastword_shared.text.cuts import with_cursor
from lastword_shared.text.pager import Pager


def content(source):
    return content_of(Body(source, markup="markdown"))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("__init__.py", r"\_\_init\_\_.py"),
        ("2*3*4", r"2\*3\*4"),
        ("a || b || c | d", r"a \|\| b \|\| c | d"),
        (r"C:\dir\_x", r"C:\\dir\\\_x"),
        ("<@200> <#401> <t:1:R> </ban:1>", r"\<@200> \<#401> \<t:1:R> \</ban:1>"),
        (">>> print(1)\n-# small", "\\>>> print(1)\n\\-# small"),
        ("[a](docs/a.md)", r"\[a](docs/a.md)"),
        ("#### Plan\n- one\n2. two", "**Plan**\n• one\n2. two"),
        ("__two words__ _it_", "**two words** *it*"),
        ("**run `ls` now**", "**run** `ls` **now**"),
        ("![a cat](https://example.com/cat.png)", "[a cat](https://example.com/cat.png)"),
        ("[__init__.py](https://example.com/a)", r"\_\_init\_\_.py (https://example.com/a)"),
        ("~~~py\na = 1\n~~~", "```py\na = 1\n```"),
        ("````md\n```sh\n````", "```md\n``\u200b`sh\n```"),
        ("| a | bb |\n|---|---|\n| 11 | 2 |", "```\na  | bb\n-- | --\n11 | 2\n```"),
        (
            f"| Plan | Price |\n|-|-|\n| A | {'x' * 50} |",
            f"Plan: **A**\nPrice: {'x' * 50}",
        ),
    ],
)
def test_markdown_is_written_in_the_way_that_discord_reads_it(source, expected):
    assert content(source) == expected


@pytest.mark.parametrize(
    "source",
    [
        "List<String>, <div>x</div>, $HOME/$USER",
        "**bold *and more*** ~~struck~~ `a*b*c || d`",
        "https://example.com/a_b_c?d=*",
        "> a **quote**\n> goes on\n\nand ends",
        "```python\nx = a * b * c\n\n__all__ = []\n```",
        "`` a`b ``",
    ],
)
def test_what_discord_shows_rightly_is_left_alone(source):
    assert content(source) == source


def test_a_status_line_is_not_read_as_markdown():
    assert content_of(Body("⏳ **get_the_news**")) == r"⏳ \*\*get\_the\_news\*\*"


def test_a_preview_whose_cursor_widens_a_table_still_fits():
    source = "|a|b|\n|-|-|\n" + "|1|2|\n" * 17 + "|" + "x" * 30
    source = "y" * (1998 - LAYOUT.measure(source) - 2) + "\n\n" + source
    (page,) = Pager(LAYOUT, reserve=2).pages(source)
    assert utf16_length(content_of(with_cursor(page, " ▉"))) <= 2000


PIECES = ["2*3*4 ", "__x__.py ", "a || b ", "**b** ", "`c` ", "😀", "\\", "_", "> ", "<@1>", "\n"]
PIECES += ["\n\n", "\n```\n", "\n| a | b |\n|-|-|\n", "| 1 | 22 |\n", "word "]


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), min_size=3, max_size=12))
def test_every_page_fits_once_it_is_escaped_and_no_word_is_lost(pieces):
    source = "".join(f"{''.join(pieces)} w{number}w " for number in range(60))
    pages = [content_of(page) for page in Pager(LAYOUT, reserve=2).pages(source)]
    assert all(page.strip() and utf16_length(page) <= 1998 for page in pages)
    assert re.findall(r"w\d+w", "".join(pages)) == re.findall(r"w\d+w", source)


def test_a_wide_table_names_its_values_on_every_page():
    words = "far too many words to fit across a phone"
    source = "| Plan | Use |\n|-|-|\n" + "".join(f"| p{n} | {words} |\n" for n in range(90))
    pages = [content_of(page) for page in Pager(LAYOUT).pages(source)]
    assert len(pages) > 2
    assert "\n\n".join(pages) == "\n\n".join(f"Plan: **p{n}**\nUse: {words}" for n in range(90))

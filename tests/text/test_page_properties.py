"""What holds for the pages of any text."""

import html
import itertools
import re
from dataclasses import replace

import pytest
import regex
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lastword_shared.text.blocks import LinePlace, PieceStream, read_rendered
from lastword_shared.text.body import Layout, is_blank, utf8_length, utf16_length, without_spans
from lastword_shared.text.cuts import opening, with_cursor
from lastword_shared.text.fences import close_fences
from lastword_shared.text.pager import Pager
from lastword_shared.text.structure import blocks_of
from lastword_shared.text.tex import readable

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=list(HealthCheck),
)

# Each "@" becomes a word of its own. None names a language, which would rightly not be shown.
FRAGMENTS = [
    *["@", "@ ", " @ @ @ ", "@ " * 90, " ", "\t", "\n", "\n", "\n\n", "\r\n", "\u200b", "\n    "],
    *["*", "**", "_", "__", "~~", "`", "``", "\\", "[", "]", "(", ")", "|", "<", "&amp;", "!"],
    *[" **@ @** ", " *@* ", " `@` ", " ~~@~~ ", " **@ `@` _@_** ", "<b>@</b>", "<!-- @ -->"],
    *["[@](https://a.example/@)", '![@](https://a.example/ "@")', "[@](docs/@.md)", "[@]: @"],
    *["\n# ", "\n- ", "\n  * ", "\n7. ", "\n> ", "\n> > ", "\n---\n", "\n| @ | @ |"],
    *["\n```\n", "\n```py\n", "\n~~~\n", "\n````\n", "\n> ```\n> ", "\n- ```sh\n  ", "\n```c @\n"],
    *["\n| @ | @ |\n|---|:-:|\n| @ | @ | @ |", "\n@|@|@|@|@|@|@\n-|-\n@|@", "👨‍👩‍👧", "字" * 200],
    *["$", "$$", "\\(", "\\)", "\\[", "\\]", "{", "}", " $@ = @$ ", "\\(\\frac{@}{@+@}\\)", "<br>"],
    "\n$$\n@ = 1\n\n- @ = 2\n$$\n",
    *["\n$$\n@\n- @\n$$\n", " $\\odd{@}$ ", "字**“@”**字", " https://a.example/_@_ ", "\n- [ ] "],
    *["\\begin{align*}", "\\end{align*}", "\\boxed{", " \\boxed{@} "],
    *["\n```md\n", "\n```md\n@:\n```\n@\n```\n", "\n| @<br>@ | $|@|$ |\n|-|-|\n| `@|@` |"],
]
WORD = re.compile(r"ж[0-9]{4}")
GRAPHEMES = [
    "a",
    "字",
    "👨‍👩‍👧",
    "🇩🇪",
    "e\u0301\u0302",
    "👍🏽",
    "각",
    "🏴\U000e0067\U000e0062\U000e007f",
]


def numbered(fragments):
    numbers = itertools.count()
    return re.sub("@", lambda _: f"ж{next(numbers):04d}", "".join(fragments))


def escaped_length(text):
    return len(html.escape(text))


markdown = st.lists(st.sampled_from(FRAGMENTS), min_size=5, max_size=50).map(numbered)
noise = st.text(st.characters(exclude_categories=()), max_size=8)
anything = st.lists(st.sampled_from(FRAGMENTS) | noise, min_size=5, max_size=50).map(numbered)
setups = st.fixed_dictionaries(
    {
        "layout": st.builds(
            Layout,
            markup=st.sampled_from(["spans", "blocks", "blocks", "markdown", "plain"]),
            limit=st.sampled_from([48, 120, 700, 4096]),
            measure=st.sampled_from([utf16_length, utf8_length, escaped_length]),
            max_spans=st.sampled_from([1, 6, 100]),
        ),
        "reserve": st.sampled_from([0, 4]),
        "quote": st.sampled_from([False, False, False, True]),
    }
)


@seeded
@given(anything, setups)
def test_the_platform_would_accept_every_page(source, setup):
    layout = setup["layout"]
    for page in Pager(**setup).pages(source):
        for form in (page, without_spans(page)):
            assert layout.measure(form.text) <= layout.limit - setup["reserve"]
        if setup["reserve"]:
            assert layout.measure(with_cursor(page, " ▉").text) <= layout.limit
        for form in (page, opening(page, 12)):
            lines = form.text.split("\n")
            assert not is_blank(lines[0])
            assert not is_blank(lines[-1])
            assert form.markup == layout.markup
            assert len(form.spans) <= layout.max_spans
            assert all(0 <= span.start < span.end <= len(form.text) for span in form.spans)


@seeded
@given(anything)
def test_spans_nest_as_telegram_allows(source):
    for page in Pager(Layout("spans", 300)).pages(source):
        for one, other in itertools.permutations(page.spans, 2):
            if one.start < other.end and other.start < one.end:
                assert one.style != other.style
                assert one.style != "pre"
                assert one.style != "code" or other.style == "blockquote"


@seeded
@given(markdown, setups)
def test_every_word_is_shown_once_and_in_order(source, setup):
    # Words in a URL are left out: a link that is cut in two has its URL on both pages.
    def words(text):
        return WORD.findall(re.sub("/ж[0-9]{4}", "", text))

    shown = "".join(page.text for page in Pager(**setup).pages(source))
    shown = words(re.sub(r"[\s>│`~]|py|sh|md|c", "", shown))
    if re.search(r"-\|", source):  # The names of a table's columns are repeated, among its values.
        assert set(shown) >= set(words(source))
    else:
        assert shown == words(source)


def words_of(blocks):
    """The text of the blocks without white space, and without a header that is repeated."""
    parts = []
    for block in blocks:
        parts += block.marker, block.text
        parts += (cell.text for row in block.rows[block.continues :] for cell in row)
    return "".join("".join(parts).split())


@seeded
@given(markdown, st.sampled_from([300, 700, 4096]), st.sampled_from([40, 500]))
def test_the_blocks_of_all_pages_are_those_of_the_whole_text(source, limit, max_spans):
    def blocks(limit, max_spans):
        pages = Pager(Layout("blocks", limit, max_spans=max_spans)).pages(source)
        return [block for page in pages for block in blocks_of(page)]

    def shapes(blocks):
        return [(b.kind, b.level, b.quoted, b.language) for b in blocks if not b.continues]

    whole, paged = blocks(10**6, 10**6), blocks(limit, max_spans)
    assert shapes(paged) == shapes(whole)
    assert WORD.findall(words_of(paged)) == WORD.findall(words_of(whole))
    unlinked = re.sub("/ж[0-9]{4}", "", source)
    assert set(WORD.findall(words_of(whole))) >= set(WORD.findall(unlinked))
    for above, block in itertools.pairwise(paged):
        assert not block.continues or (block.kind, block.level) == (above.kind, above.level)


@seeded
@given(anything, setups)
def test_every_form_of_a_page_has_sound_blocks(source, setup):
    setup["layout"] = replace(setup["layout"], markup="blocks")
    for page in Pager(**setup).pages(source):
        for form in (page, opening(page, 12), with_cursor(page, " ▉"), without_spans(page)):
            assert blocks_of(form)
            for block in blocks_of(form):
                assert all(len(row) == len(block.align) for row in block.rows)
                for part in (block, *itertools.chain(*block.rows)):
                    assert all(0 <= s.start < s.end <= len(part.text) for s in part.spans)


@seeded
@given(markdown)
def test_no_target_of_a_link_is_lost(source):
    shown = " ".join(without_spans(p).text for p in Pager(Layout("spans", 10**6)).pages(source))
    assert set(WORD.findall(shown)) == set(WORD.findall(source))


@seeded
@given(markdown, st.sampled_from([120, 700]))
def test_no_markdown_page_leaves_a_fence_open(source, limit):
    for page in Pager(Layout("markdown", limit)).pages(source):
        for form in (page, with_cursor(page, " ▉"), opening(page, 20)):
            assert close_fences(form.text) == form.text


@seeded
@given(st.lists(st.sampled_from(GRAPHEMES), min_size=20, max_size=300), setups)
def test_no_grapheme_is_split(graphemes, setup):
    pages = Pager(**setup).pages("".join(graphemes))
    shown = [regex.findall(r"\X", page.text.removeprefix("> ")) for page in pages]
    assert list(itertools.chain(*shown)) == graphemes


@seeded
@given(anything, anything, setups, st.randoms(use_true_random=True))
def test_a_worker_that_takes_over_shows_the_same_pages(first, other, setup, random):
    pager = Pager(**setup)
    second = first[: random.randint(0, len(first))] + other
    for source in (first, second):
        for end in sorted(random.randint(0, len(source)) for _ in range(5)):
            for step in range(4):
                pages = pager.pages(source[: end + step])
            assert pages == Pager(**setup).pages(source[: end + step])
        assert pager.pages(source) == Pager(**setup).pages(source)


@seeded
@given(markdown, st.integers(1, 40))
def test_a_stream_hands_out_the_pieces_of_the_whole_text_however_it_is_cut(source, size):
    whole, stream = PieceStream(), PieceStream()
    expected = whole.feed(source) + whole.unsettled
    found = [p for at in range(0, len(source), size) for p in stream.feed(source[at : at + size])]
    found += stream.unsettled
    assert [(p.body, p.line) for p in found] == [(p.body, p.line) for p in expected]


TEX = ["@", "@", "{@}", "{@+@}", " ", "{", "}", "^{@}", "_{@}", "(", ")", "&", "\\\\", "[@]"]
COMMANDS = ["\\frac", "\\sqrt", "\\text", "\\sin ", "\\left", "\\begin{cases}@&@\\end{cases}"]


@seeded
@given(st.lists(st.sampled_from(TEX + COMMANDS), max_size=10).map(numbered))
def test_a_formula_keeps_all_its_letters_in_order_or_stays_as_written(tex):
    if (text := readable(tex)) is not None:
        assert re.findall("[ж0-9]", text) == re.findall("[ж0-9]", tex)


@pytest.mark.parametrize(
    "unit",
    ["$", "$a ", "$$\n", "\\(", "\\[a\n", "$\\frac{", "字**“", "http://a_", "```md\n", "|$a"],
)
def test_on_hostile_text_a_piece_looks_only_a_bounded_way_ahead(unit):
    source, place, looked = unit * (20_000 // len(unit)), LinePlace(), 0
    while place.offset < len(source):
        piece = read_rendered(source, place)
        looked, place = looked + piece.horizon - place.offset, piece.after
    assert looked < 10 * len(source)

"""Every link, anchor and picture in the manual leads somewhere. Other sites are not asked."""

import re
from collections import Counter
from functools import cache
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.support.deployment import ROOT

MANUAL = sorted(ROOT.glob("docs/**/*.md"))
READMES = [ROOT / "README.md", ROOT / "client/README.md", *ROOT.glob("examples/*/README.md")]
PAGES = [*READMES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *MANUAL]


@cache
def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def anchors_of(page):
    """The anchors that GitHub makes of the headings. It numbers those that repeat."""
    seen, tokens = Counter(), tokens_of(page)
    for at, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(part.content for part in tokens[at + 1].children)
            anchor = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


def links_of(page):
    for block in tokens_of(page):
        for token in block.children or [block]:
            if token.type in ("html_block", "html_inline"):
                yield from re.findall(r'(?:src|href)="([^"]*)"', token.content)
            yield from (token.attrs[name] for name in ("href", "src") if name in token.attrs)


def targets_of(page):
    """Each link within the project, with the file and the anchor that it names."""
    for link in links_of(page):
        url = urlsplit(link)
        if not url.scheme:
            path = (page.parent / unquote(url.path)).resolve() if url.path else page
            yield link, path, unquote(url.fragment)


def broken_links(page):
    return [
        link
        for link, path, anchor in targets_of(page)
        if not path.exists() or (anchor and anchor not in anchors_of(path))
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_anchor_and_picture_exists(page):
    assert broken_links(page) == []


def test_the_readme_links_to_every_page():
    linked = {path for _, path, _ in targets_of(ROOT / "README.md")}
    assert [page for page in MANUAL if page.resolve() not in linked] == []


def test_each_kind_of_broken_link_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A turn's `state`\n\n[good](#a-turns-state) [bad](page.md#state) `[code](none.md)`\n\n"
        '| a |\n|---|\n| [cell](gone.md) |\n\n![shot](gone.png)\n\n<img src="lost.png">\n'
    )
    assert broken_links(page) == ["page.md#state", "gone.md", "gone.png", "lost.png"]

"""What a platform that renders Markdown itself makes of a page, as a CommonMark parser tells."""

import pytest
from markdown_it import MarkdownIt

from lastword_shared.text.body import Layout
from lastword_shared.text.pager import Pager

COMMONMARK = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
README = "# Todo\n```bash\n" + "make all\n" * 30 + "```\n# Use\n"


def pages(source, markup="markdown", limit=4096):
    return Pager(Layout(markup, limit)).pages(source)


def html(source):
    (page,) = pages(source)
    return COMMONMARK.render(page.text).replace("\u2060", "")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("叫做**“幂等”**操作", "叫做<strong>“幂等”</strong>操作"),
        ("**값(value)**은 ~~（旧）~~了", "<strong>값(value)</strong>은 <s>（旧）</s>了"),
        (r"\(\frac{a+b}{c}\), $a*b*c$, $f[x](y)$", "<p>(a+b)/c, a*b*c, f[x](y)</p>"),
        ("$$\n- 250\n+ 40\n$$", "<p>- 250 + 40</p>"),
        (r"\(\odd{*a*}\)", r"<code>\(\odd{*a*}\)</code>"),
        ("a | b\n-|-\nc<br>d | e", "<td>c; d</td>"),
        ("a | b\n-|-\n`c|d` | $|x|$", "<td><code>c|d</code></td>\n<td>|x|</td>"),
        (f"```md\n{README}```\n**Else**", f"{README}</code></pre>\n<p><strong>Else</strong>"),
    ],
)
def test_commonmark_reads_what_the_model_meant(source, expected):
    assert expected in html(source)


def test_what_commonmark_reads_rightly_is_left_as_it_is():
    source = (
        "# 你好，**世界**，**再见**。\n\n* $5 and $6 https://a.example/a_-_b_-_c `$x$`\n"
        "\n|a|b\\|c|\n|-|-|\n|1|2|\n\n   ```py\n   $x$ **“a”**字\n   ```"
    )
    assert [page.text for page in pages(source)] == [source]


def test_a_markdown_file_stays_one_code_block_on_each_page_that_it_spans():
    *code, last = pages(f"```md\n{README}```\n\n{'word ' * 20}", limit=120)
    blocks = [token for page in code for token in COMMONMARK.parse(page.text)]
    assert len(blocks) == len(code) > 2
    assert "".join(block.content for block in blocks) == README
    assert "`" not in last.text


@pytest.mark.parametrize(
    "source", ["叫做**“幂等”**操作 $a*b*c$", "$$\n- 1\n$$", "a | b\n-|-\n`c|d` | e<br>f"]
)
def test_an_adapter_that_reads_a_mended_page_again_sees_what_the_source_said(source):
    (mended,) = pages(source)
    assert pages(mended.text, "spans") == pages(source, "spans")

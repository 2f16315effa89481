"""A page as a message's content: plain text, and the subset of HTML that Matrix clients show."""

import html
import re
from itertools import pairwise

import orjson

from lastword_shared.text.body import Body, Layout, Span
from lastword_shared.text.splice import plain_text

_TAGS = {
    "bold": ("<strong>", "</strong>"),
    "italic": ("<em>", "</em>"),
    "strikethrough": ("<del>", "</del>"),
    "code": ("<code>", "</code>"),
    "pre": ("<pre><code>", "</code></pre>"),
    "blockquote": ("<blockquote>", "</blockquote>"),
    "expandable_blockquote": ("<details><summary>Reasoning</summary>", "</details>"),
}
_BLOCKS = ("pre", "blockquote", "expandable_blockquote")
_LANGUAGE = re.compile(r"[A-Za-z0-9+#_-]{1,24}")
_INDENT = re.compile(r"(?<=\n) +")


def _escaped(text: str) -> str:
    """HTML would collapse the spaces that indent a nested list."""
    indented = _INDENT.sub(lambda spaces: "\xa0" * len(spaces[0]), html.escape(text))
    return indented.replace("\n", "<br>")


# An event holds 65,536 bytes of JSON. An edit has the text twice and the HTML once, a link's
# address may be in the HTML twice, and the rest is left for tags and signatures.
LAYOUT = Layout("spans", 12_000, lambda text: len(orjson.dumps(_escaped(text))) - len('""'))


def content_of(body: Body) -> dict[str, object]:
    # With an empty `m.mentions`, the server looks for no name and no @room in the text.
    content: dict[str, object] = {"msgtype": "m.notice", "body": plain_text(body), "m.mentions": {}}
    if body.spans:
        content |= {"format": "org.matrix.custom.html", "formatted_body": _html(body)}
    return content


def _html(body: Body) -> str:
    outermost_first = sorted(body.spans, key=lambda s: (s.start, -s.end, s.style not in _BLOCKS))
    edges = {0, len(body.text), *(edge for s in body.spans for edge in (s.start, s.end))}
    block_ends = {span.end for span in body.spans if span.style in _BLOCKS}
    parts: list[str] = []
    opened: list[Span] = []
    for start, end in pairwise(sorted(edges)):
        covering = [span for span in outermost_first if span.start <= start < span.end]
        while opened != covering[: len(opened)]:
            parts.append(_tags(opened.pop())[1])
        parts += [_tags(span)[0] for span in covering[len(opened) :]]
        opened, text = covering, body.text[start:end]
        if any(span.style == "pre" for span in covering):
            parts.append(html.escape(text))
        else:
            # The end of a block is a line break already.
            parts.append(_escaped(text).removeprefix("<br>" if start in block_ends else ""))
    return "".join(parts + [_tags(span)[1] for span in reversed(opened)])


def _tags(span: Span) -> tuple[str, str]:
    if span.style == "text_link":
        return f'<a href="{html.escape(span.detail)}">', "</a>"
    if span.style == "pre" and _LANGUAGE.fullmatch(span.detail):
        return f'<pre><code class="language-{span.detail}">', "</code></pre>"
    return _TAGS[span.style]

"""A page as Slack takes it.

Formatting travels as a `rich_text` block, whose text is never parsed. In mrkdwn or Markdown, code
could not keep its `*` and backticks, and `<!channel>` would have to be altered to ping nobody.
"""

import html
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from lastword_shared.codec import Json
from lastword_shared.text.body import Body, Button, Layout, clip, utf8_length

EDIT_BYTES = 4000
"""The limit of `chat.update` on `text`, also beside blocks. A post may be longer."""

_CONTAINERS = {
    "pre": "rich_text_preformatted",
    "blockquote": "rich_text_quote",
    "expandable_blockquote": "rich_text_quote",
}
_STYLES = {"bold": "bold", "italic": "italic", "strikethrough": "strike", "code": "code"}
_LINE_END = re.compile(r"[^\S\n]*\n")
_BARE_URL = re.compile(
    r"(https?://[A-Za-z0-9](?:[\w#$%&*+,./:;=?@!~-]|\([\w,.%-]*\))*(?<![*,.:;?!]))"
)
# `chat.update` has other defaults than `chat.postMessage`, so both are told.
_INERT = {
    "parse": "none",
    "link_names": False,
    "mrkdwn": False,
    "unfurl_links": False,
    "unfurl_media": False,
}


def escaped(text: str) -> str:
    return html.escape(text, quote=False)


def _size(text: str) -> int:
    return utf8_length(escaped(text))


# Each span adds about 120 characters of JSON, and Slack refuses blocks of over about 13,000.
LAYOUTS = (Layout("spans", EDIT_BYTES, _size, max_spans=60), Layout("plain", EDIT_BYTES, _size))


def content(body: Body) -> Json:
    """The arguments of a post or an edit. Beside blocks, `text` is what a notification shows."""
    blocks = [rich_text(body)] if body.markup == "spans" or body.buttons else []
    if body.buttons:
        blocks.append(_actions(body.buttons))
    return {"text": escaped(body.text), "blocks": blocks, **_INERT}


def _actions(buttons: Sequence[Button]) -> Json:
    elements = [
        {
            "type": "button",
            "text": {"type": "plain_text", "text": button.label, "emoji": False},
            "action_id": button.value,
            "value": button.value,
        }
        for button in buttons
    ]
    return {"type": "actions", "elements": elements}


def rich_text(body: Body) -> Json:
    containers = [
        {"type": kind, "elements": list(_elements(part, is_code=kind == _CONTAINERS["pre"]))}
        for kind, part in _parts(body)
        if part.text
    ]
    return {"type": "rich_text", "elements": containers}


def _parts(body: Body) -> Iterator[tuple[str, Body]]:
    """Code blocks and quotes, and the prose between them."""
    done = 0
    for span in body.spans:
        if span.style in _CONTAINERS:
            yield "rich_text_section", clip(body, done, span.start)
            yield _CONTAINERS[span.style], clip(body, span.start, span.end)
            line_end = _LINE_END.match(body.text, span.end)  # a container ends its line itself
            done = line_end.end() if line_end else span.end
    yield "rich_text_section", clip(body, done, len(body.text))


def _elements(part: Body, is_code: bool) -> Iterator[Json]:
    """One element for each run of text whose formatting is the same throughout."""
    edges = {0, len(part.text), *(edge for span in part.spans for edge in (span.start, span.end))}
    for start, end in pairwise(sorted(edges)):
        text = part.text[start:end]
        marks = {span.style: span.detail for span in part.spans if span.start <= start < span.end}
        style = {name: True for mark, name in _STYLES.items() if mark in marks}
        if "text_link" in marks:
            elements = [{"type": "link", "url": marks["text_link"], "text": text}]
        elif is_code or "code" in marks:
            elements = [{"type": "text", "text": text}]
        else:
            elements = _linked(text)
        for element in elements:
            yield {**element, "style": style} if style else element


def _linked(text: str) -> list[dict[str, str]]:
    """Since the text is not parsed, a bare URL is a link only if it is sent as one."""
    return [
        {"type": "link", "url": piece} if index % 2 else {"type": "text", "text": piece}
        for index, piece in enumerate(_BARE_URL.split(text))
        if piece
    ]

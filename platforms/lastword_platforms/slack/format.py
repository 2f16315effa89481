"""A page as Slack takes it: its blocks, its buttons, whom it mentions, and Slack's limits."""

import html
import re
from collections.abc import Sequence

import orjson

from lastword_shared.codec import Json
from lastword_shared.model.address import Person
from lastword_shared.model.offers import Link
from lastword_shared.platform.mentions import name_of
from lastword_shared.text.body import Body, Button, Layout, utf8_length
from lastword_shared.text.structure import blocks_of
from .blocks import block_kit, one_section, rich_text, text_element

EDIT_BYTES = 4000
"""The limit of `chat.update` on `text`, also beside blocks. A post may be longer."""
BLOCK_BYTES = 10_000
"""Slack refuses blocks of over about 13,000 characters. The rest is for buttons and mentions."""
MOST_BLOCKS = 44
"""Slack takes 50. The rest are for buttons and mentions."""
MOST_ROWS = 100
MOST_TABLES = 10
"""A message holds one table, so an answer's further tables are text, which can share one."""

_USER_ID = re.compile(r"[UW][A-Z0-9]{2,}")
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


def _fits_a_message(page: Body) -> bool:
    blocks = blocks_of(page)
    tables = [block for block in blocks if block.kind == "table"]
    if len(tables) > 1 or any(len(table.rows) > MOST_ROWS for table in tables):
        return False
    kit = block_kit(blocks)
    return len(kit) <= MOST_BLOCKS and len(orjson.dumps(kit)) <= BLOCK_BYTES


LAYOUTS = (
    Layout(
        "blocks", EDIT_BYTES, _size, max_spans=500, accepts=_fits_a_message, max_tables=MOST_TABLES
    ),
    Layout("plain", EDIT_BYTES, _size),
)


def content(body: Body, *, needs_rich_text: bool = False) -> Json:
    """The arguments of a post or an edit. Beside blocks, `text` is what a notification shows."""
    names = ", ".join(
        f"<@{person.id}>" if _USER_ID.fullmatch(person.id) else escaped(name_of(person))
        for person in body.mentions
    )
    blocks: list[Json] = []
    if body.markup == "blocks" or body.buttons or body.links or needs_rich_text:
        blocks = [*_mentions(body.mentions), *block_kit(blocks_of(body))]
    if needs_rich_text and all(block["type"] != "rich_text" for block in blocks):
        blocks.append(rich_text(" "))
    text = (names and f"{names}\n") + escaped(body.text)
    return {"text": text, "blocks": [*blocks, *_actions(body)], **_INERT}


def _mentions(people: Sequence[Person]) -> list[Json]:
    elements: list[Json] = []
    for person in people:
        user: Json = {"type": "user", "user_id": person.id}
        named = user if _USER_ID.fullmatch(person.id) else text_element(name_of(person))
        elements += text_element(", "), named
    return [one_section(elements[1:])] if elements else []


def _actions(body: Body) -> list[Json]:
    """A row for the links, and one for each kind of button."""
    kinds = dict.fromkeys(button.kind for button in body.buttons)
    rows = [
        [_link(link, place) for place, link in enumerate(body.links)],
        *([_button(each) for each in body.buttons if each.kind == kind] for kind in kinds),
    ]
    return [{"type": "actions", "elements": row} for row in rows if row]


def _link(link: Link, place: int) -> Json:
    """Slack reports a click on it too. With no `value`, that is not taken for a press."""
    return _labelled(link.label) | {"action_id": f"link_{place}", "url": link.url}


def _button(button: Button) -> Json:
    return _labelled(button.label) | {"action_id": button.value, "value": button.value}


def _labelled(label: str) -> Json:
    return {"type": "button", "text": {"type": "plain_text", "text": label, "emoji": False}}

"""A page as the content of an event: its plain text, its HTML, and whom it mentions."""

import re
from html import escape
from urllib.parse import quote

import orjson

from lastword_shared.codec import Json
from lastword_shared.model.address import Person
from lastword_shared.platform.mentions import name_of
from lastword_shared.text.body import Body, Layout, plain_text
from lastword_shared.text.html import HtmlWriter, text_as_html
from lastword_shared.text.structure import blocks_of

PAGE_BYTES = 50_000
"""An event holds 65,536 bytes of JSON. The rest is for mentions, relations and signatures."""

_USER_ID = re.compile(r"@[!-9;-~]+:[A-Za-z0-9.:\[\]-]+")
_WRITER = HtmlWriter()


def content_of(body: Body) -> Json:
    """With `m.mentions`, even an empty one, the server looks for no name or @room in the text."""
    alerted = list(dict.fromkeys(each.id for each in body.mentions if _USER_ID.fullmatch(each.id)))
    names = ", ".join(map(name_of, body.mentions))
    content: Json = {
        # The default push rules mute a notice before they look at its mentions.
        "msgtype": "m.text" if alerted else "m.notice",
        "body": f"{names}\n{plain_text(body)}" if names else plain_text(body),
        "m.mentions": {"user_ids": alerted} if alerted else {},
    }
    if body.spans or alerted:
        content |= {"format": "org.matrix.custom.html", "formatted_body": _html(body)}
    return content


def edit_of(body: Body, event_id: str) -> Json:
    """Only the outer `m.mentions` alerts people, so an edit alerts nobody again."""
    new = content_of(body)
    return {
        "msgtype": "m.notice",
        "body": f"* {new['body']}",
        "m.mentions": {},
        "m.new_content": new,
        "m.relates_to": {"rel_type": "m.replace", "event_id": event_id},
    }


def _html(body: Body) -> str:
    pills, blocks = ", ".join(map(_pill, body.mentions)), blocks_of(body)
    if len(blocks) == 1 and blocks[0].kind == "paragraph" and not blocks[0].quoted:
        return (pills and f"{pills}<br>") + _WRITER.inline(blocks[0])
    return (pills and f"<p>{pills}</p>") + _WRITER.write(blocks)


def _pill(person: Person) -> str:
    name = escape(name_of(person))
    if not _USER_ID.fullmatch(person.id):
        return name
    return f'<a href="https://matrix.to/#/{quote(person.id, safe="@:")}">{name}</a>'


def _size(text: str) -> int:
    return len(orjson.dumps(text_as_html(text))) - len('""')


def _fits_an_edit(page: Body) -> bool:
    return len(orjson.dumps(edit_of(page, ""))) <= PAGE_BYTES


LAYOUT = Layout("blocks", 12_000, _size, max_spans=1000, accepts=_fits_an_edit)

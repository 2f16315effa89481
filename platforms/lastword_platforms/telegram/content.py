"""A body as the fields of a Bot API call: its text, entities, mentions and keyboard."""

import html
import re
from collections.abc import Collection

from lastword_shared.codec import Json
from lastword_shared.model.address import Person
from lastword_shared.model.offers import Link
from lastword_shared.platform.buttons import button_rows
from lastword_shared.platform.mentions import markdown_name, name_of
from lastword_shared.text.body import Body, Button, Span, join, utf16_length
from . import format as rich

ROW_CHARACTERS = 30
"""A phone cuts labels short if one row of buttons has more than about this many."""
MOST_ENTITIES = 100
"""Telegram drops any further ones."""
LAST_USER_ID = 2**40 - 1

# Telegram finds no mention in a URL, so these pass over what it surely takes for one.
_URL = (
    r"(?<![^\s(])(?:https?://(?:[a-z0-9]++(?:-[a-z0-9]++)*+\.)++[a-z]{2,}+"
    r"|(?:[a-z0-9]++\.)++(?:com|org|net))/[A-Za-z0-9_/.@%=?#+~-]*+"
)
_USERNAME = re.compile(rf"{_URL}|(?<!\w)@(?P<name>[A-Za-z0-9_]{{4,32}})\b")
# In Markdown, marks may stand before a name or inside it.
_AT_SIGN = re.compile(rf"{_URL}|(?<![^\W_])(?P<sign>@)")
# Between the label and the address of a Markdown link to `tg:`, however that is spelled.
_LINK_INTO_TELEGRAM = re.compile(r"(?<=\])(?=[(:][\s>]*+(?:tg[:&\\]|t?&#))", re.IGNORECASE)
_WORD_JOINER = "\u2060"
_UNPARSED = ("code", "pre", "text_link")


def is_user_id(text: str) -> bool:
    return bool(re.fullmatch(r"[1-9][0-9]{0,12}", text)) and int(text) <= LAST_USER_ID


def content(body: Body, alerted: Collection[Person] = (), *, in_group: bool = False) -> Json:
    """Of the body's mentions, those in `alerted` become links, and the others stay names.

    Telegram alerts the member behind any @name that it finds in a group, so there it is kept from
    looking.
    """
    if body.markup == "markdown":
        return {"rich_message": _rich_message(body, alerted, in_group)}
    if body.mentions:
        body = join([_mention_line(body, alerted), body])
    spans = _with_usernames_linked(body) if in_group and "@" in body.text else body.spans
    entities = [_entity(body.text, span) for span in spans]
    return {"text": body.text, "entities": entities} if entities else {"text": body.text}


def keyboard(body: Body) -> Json:
    if not (body.buttons or body.links):
        return {}
    rows = [list(map(_key, row)) for row in button_rows(body, ROW_CHARACTERS)]
    return {"reply_markup": {"inline_keyboard": rows}}


def _key(button: Link | Button) -> Json:
    if isinstance(button, Link):
        return {"text": button.label, "url": button.url}
    return {"text": button.label, "callback_data": button.value}


def _rich_message(body: Body, alerted: Collection[Person], in_group: bool) -> Json:
    def named(person: Person) -> str:
        label = re.sub(r"[^\w ]|_", lambda found: f"&#{ord(found[0])};", name_of(person))
        return f"[{label}]({_link_to(person)})" if person in alerted else markdown_name(person)

    text = _LINK_INTO_TELEGRAM.sub(_WORD_JOINER, rich.sanitised(body.text))
    if body.mentions:
        text = f"{', '.join(map(named, body.mentions))}\n\n{text}"
    if in_group and any(found["sign"] for found in _AT_SIGN.finditer(html.unescape(text))):
        return {"markdown": text, "skip_entity_detection": True}
    return {"markdown": text}


def _mention_line(body: Body, alerted: Collection[Person]) -> Body:
    line, spans = "", []
    for person in body.mentions:
        line += ", " if line else ""
        start, line = len(line), line + name_of(person)
        if person in alerted:
            spans.append(Span("text_link", start, len(line), _link_to(person)))
    return Body(f"{line}\n", tuple(spans))


def _link_to(person: Person) -> str:
    return f"tg://user?id={person.id}"


def _with_usernames_linked(body: Body) -> list[Span]:
    """A link to the profile looks and opens like a mention, and alerts nobody. If Telegram would
    not take so many entities, the last of the styles give way."""
    unparsed = [span for span in body.spans if span.style in _UNPARSED]
    links = [
        Span("text_link", *found.span(), f"https://t.me/{found['name']}")
        for found in _USERNAME.finditer(body.text)
        if found["name"]
        and not any(span.start < found.end() and found.start() < span.end for span in unparsed)
    ]
    styles = [span for span in body.spans if span.style not in _UNPARSED]
    kept = [*unparsed, *links, *styles][:MOST_ENTITIES]
    return sorted(kept, key=lambda span: (span.start, -span.end))


def _entity(text: str, span: Span) -> Json:
    entity: Json = {
        "type": span.style,
        "offset": utf16_length(text[: span.start]),
        "length": utf16_length(text[span.start : span.end]),
    }
    if span.detail:
        entity["url" if span.style == "text_link" else "language"] = span.detail
    return entity

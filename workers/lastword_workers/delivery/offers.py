"""A turn's links, suggested replies, thumbs and mentions: as a platform has them, or as text."""

import re
from collections.abc import Sequence
from dataclasses import replace

from lastword_shared.model.address import Person
from lastword_shared.model.offers import THUMBS, Offers, Rated, Suggested
from lastword_shared.notices import Notice, Wording
from lastword_shared.text.body import Body, Button, Layout
from lastword_shared.text.fences import literal

_MARKUP = re.compile(r"[\\`*_\[\]<>~|#$&@]|^[-+\d]|://")


def with_buttons(body: Body, offers: Offers, turn: str) -> Body:
    buttons = [
        Button(label, Suggested(turn, place).value, "suggestion")
        for place, label in enumerate(offers.suggestions)
    ]
    if offers.feedback:
        buttons += (Button(mark, Rated(turn, r).value, "feedback") for mark, r in THUMBS.items())
    return replace(body, buttons=tuple(buttons), links=offers.links)


def written_out(offers: Offers, wording: Wording) -> list[str]:
    """The paragraphs of Markdown that stand in for the buttons."""
    paragraphs = [f"🔗 {_as_text(link.label)}: {_bare(link.url)}" for link in offers.links]
    if offers.suggestions:
        listed = (f"- {_as_text(suggestion)}" for suggestion in offers.suggestions)
        paragraphs.append("\n".join([wording.say(Notice("answer.suggestions")), *listed]))
    if offers.feedback:
        paragraphs.append(wording.say(Notice("answer.rate")))
    return paragraphs


def room_for(mentions: Sequence[Person], layout: Layout) -> int:
    """What `Body.mentions` promises an adapter."""
    return sum(layout.measure(person.id + person.name) + 8 for person in mentions)


def named_in_text(mentions: Sequence[Person]) -> str:
    return f"🔔 {', '.join(_as_text(person.name or person.id) for person in mentions)}"


def _as_text(label: str) -> str:
    return literal(label) if _MARKUP.search(label := label.strip()) else label


def _bare(url: str) -> str:
    """The same address, without the characters at which Markdown would end it."""
    return re.sub(r"[`*()]|[.,;:!?'_~]$", lambda found: f"%{ord(found[0]):02X}", url)

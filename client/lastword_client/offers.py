"""What a turn offers beside its text, and whom it mentions. See docs/formatting.md.

The server checks these too. They are checked here so that a mistake is raised where it is made,
and neither breaks a turn off nor uses up its key.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from .values import Json, Link, Offers, Refused

MOST_LINKS = 5
MOST_SUGGESTIONS = 5
MOST_MENTIONS = 10
LABEL_CHARACTERS = 64
URL_CHARACTERS = 512
_PERSON = re.compile(r"[A-Za-z0-9_.@+=/#|:-]{1,128}")

Links = Sequence[Link | tuple[str, str] | Mapping[str, str]] | Mapping[str, str]
"""Each has a label and a url. A mapping of them all goes from labels to urls."""


@dataclass(frozen=True, slots=True)
class Mention:
    id: str
    name: str = ""


Mentions = Sequence[str | int | Mention | tuple[str | int, str] | Mapping[str, str | int]]
"""Each is an id, or has an id and a name."""


def read_offers(links: Links, suggestions: Sequence[str], feedback: bool | None) -> Offers:
    """Raises Refused, with the cause."""
    if isinstance(links, Mapping):
        links = [links] if "url" in links else list(links.items())
    if not isinstance(feedback, bool | None):
        raise Refused("invalid", "feedback is True, False or None")
    given = Offers(
        tuple(map(_link, _listed("links", links, MOST_LINKS))),
        tuple(
            _line("a suggested reply", each)
            for each in _listed("suggestions", suggestions, MOST_SUGGESTIONS)
        ),
        feedback,
    )
    return joined(Offers(), given)


def joined(offers: Offers, more: Offers) -> Offers:
    """Both together, with nothing twice. Raises Refused if that is more than a turn may have."""
    links = list(dict.fromkeys(offers.links + more.links))
    suggestions = list(dict.fromkeys(offers.suggestions + more.suggestions))
    return Offers(
        tuple(_listed("links", links, MOST_LINKS)),
        tuple(_listed("suggestions", suggestions, MOST_SUGGESTIONS)),
        offers.feedback if more.feedback is None else more.feedback,
    )


def offers_in(fields: Json | None) -> Offers:
    """Reads the server's JSON, which leaves the offers out if there are none."""
    if not fields:
        return Offers()
    links = tuple(Link(each["label"], each["url"]) for each in fields["links"])
    return Offers(links, tuple(fields["suggestions"]), fields["feedback"])


def read_mentions(mentions: Mentions) -> tuple[Mention, ...]:
    """Raises Refused, with the cause."""
    people = map(_mention, _listed("mentions", mentions, MOST_MENTIONS))
    return tuple({person.id: person for person in people}.values())


def _listed(name: str, items: object, most: int) -> Sequence[Any]:
    if not isinstance(items, list | tuple):
        raise Refused("invalid", f"{name} must be a list, not {type(items).__name__}")
    if len(items) > most:
        raise Refused("too_large", f"a turn may have {most} {name}")
    return items


def _link(given: object) -> Link:
    label, url = _pair(given, "label", "url")
    if not isinstance(url, str):
        raise Refused("invalid", 'a link is a label and a url, as in ("Docs", "https://a.example")')
    if len(url := url.strip()) > URL_CHARACTERS:
        raise Refused("too_large", f"a link's url may have {URL_CHARACTERS} characters")
    if not _is_web_address(url):
        raise Refused("invalid", "a link's url starts with http:// or https://, and has no spaces")
    return Link(_line("a link's label", label), url)


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    is_clean = url.isprintable() and not re.search(r'[\s<>"\\]', url)
    return bool(is_clean and parts.scheme in ("http", "https") and parts.hostname)


def _mention(given: object) -> Mention:
    person, name = (given, "") if isinstance(given, str | int) else _pair(given, "id", "name")
    person = str(person).strip() if type(person) in (str, int) else ""
    if not _PERSON.fullmatch(person):
        raise Refused("invalid", "a mention is a person's id on the platform, as in allowed_users")
    return Mention(person, _line("a mention's name", name) if name else "")


def _pair(given: object, first: str, second: str) -> tuple[object, object]:
    """Reads a pair, or the two fields of a mapping or of either package's value."""
    if isinstance(given, tuple | list) and len(given) == 2:
        return given[0], given[1]
    if isinstance(given, Mapping):
        return given.get(first), given.get(second)
    return getattr(given, first, None), getattr(given, second, None)


def _line(what: str, given: object) -> str:
    text = given.strip() if isinstance(given, str) else ""
    if len(text) > LABEL_CHARACTERS:
        raise Refused("too_large", f"{what} may have {LABEL_CHARACTERS} characters")
    if not text or any(unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") for c in text):
        raise Refused("invalid", f"{what} must be one line of text")
    return text

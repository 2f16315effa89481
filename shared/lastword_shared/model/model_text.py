"""Words a stored message for a model. All of it is pure.

Quotations and files come first, each between its own tags. Then one `<message/>` line says who
asks, and the rest is that person's own words. Nothing that people write can make one of these
tags, so nobody can close a quotation or pose as another speaker.
"""

import html
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime, tzinfo

import regex

from .request import Attachment, Passage, StoredMessage

NAME_CHARACTERS = 100

_NAMES = "message|quote|file"
_TAG = re.compile(rf"</?(?:{_NAMES})\b[^<>\n]*>")
_ID = re.compile(r' id="([^"]*)"')
_HEADER = re.compile(r"^<message\b[^<>\n]*/>$\n?", re.MULTILINE)
# A model overlooks case, spaces and invisible characters, so a look-alike counts as a tag. So do
# the tokens that end a speaker's turn in the chat templates of local models.
_LOOKS_LIKE_A_TAG = regex.compile(
    rf"[<＜](?=[\s/／\p{{Cf}}]*+(?:{_NAMES}|(?:start|end)_of_turn)\b|[|｜][\w▁]++[|｜]>)",
    regex.IGNORECASE,
)
_INVISIBLE = regex.compile(r"[\s\p{Cc}\p{Bidi_Control}]+")


def word_message(message: StoredMessage, contents: Mapping[str, str], zone: tzinfo) -> str:
    """`contents` has the text of each file that was read as text, by its ref.

    The time is the message's own and goes with it, so no earlier part of a request ever changes.
    """
    place = message.place
    header = _attributes(
        {
            "from": message.sender.name,
            "id": message.sender.id,
            "chat": place.kind if place else "",
            "title": place.title if place else "",
            "at": _time(message.sent_at, zone),
        }
    )
    lines = [*_enclosures(message, contents, zone), f"<message{header}/>"]
    return "\n".join([*lines, as_data(message.own_text)]).rstrip("\n")


def with_language(worded: str, language: str) -> str:
    """A worded message whose `<message/>` line also has its sender's language, if that is known.

    A system prompt that said it would differ from one asker to the next, and so defeat the cache.
    """
    said = _attributes({"language": language and f"{language}, unless they write in another"})
    return _HEADER.sub(lambda header: header[0].replace("/>", f"{said}/>"), worded)


def word_missed(message: StoredMessage, contents: Mapping[str, str], zone: tzinfo) -> str:
    """A message from a pause, for a later question. Its own words are a quotation there too."""
    passages = tuple(
        replace(each, kind="missed", author=message.sender, sent_at=message.sent_at)
        if each.kind == "own"
        else each
        for each in message.passages
    )
    return "\n".join(_enclosures(replace(message, passages=passages), contents, zone))


def word_plainly(message: StoredMessage) -> str:
    """The sender's words as written, and then their quotations and documents, for an operator."""

    def documents(passage: Passage) -> tuple[Attachment, ...]:
        return tuple(f for f in passage.files if f.ref and not f.mime.startswith("image/"))

    passages = tuple(replace(each, files=documents(each)) for each in message.passages)
    rest = _enclosures(replace(message, passages=passages), {}, UTC)
    return "\n\n".join(filter(None, [message.own_text, *rest]))


def own_words(worded: str) -> str:
    """The part of a worded message that its sender wrote."""
    return _HEADER.split(worded)[-1]


def authors_in(worded: str) -> set[str]:
    """The ids of the sender and of all who are quoted in a worded message."""
    return {html.unescape(found[1]) for tag in _TAG.findall(worded) if (found := _ID.search(tag))}


def without_quotations(worded: str, people: Iterable[str], answers: Iterable[str]) -> str:
    """A worded message without what it quotes of some people, and of these texts of the bot's."""
    for person in people:
        start = rf'<(quote|file)\b[^<>\n]* id="{re.escape(_escaped(person))}"[^<>\n]*?'
        worded = re.sub(rf"{start}(?:/>|>.*?</\1>)\n?", "", worded, flags=re.DOTALL)
    for answer in answers:
        worded = worded.replace(f">\n{as_data(answer)}\n</quote>", "/>")
    return worded


def as_data(text: str) -> str:
    """The text, unable to open or close one of the tags."""
    return _LOOKS_LIKE_A_TAG.sub("&lt;", text)


def one_line(text: str) -> str:
    return _INVISIBLE.sub(" ", text).strip()


def shorten(text: str, characters: int) -> str:
    """Leaves out the middle. The last tag from there stays, so what follows keeps its author."""
    if len(text) <= characters:
        return text
    head, tail = characters // 2, len(text) - characters // 2
    lost = [tag for tag in _TAG.finditer(text) if tag.end() > head and tag.start() < tail]
    if not lost:
        return f"{text[:head]}\n[…]\n{text[tail:]}"
    head, tail = min(head, lost[0].start()), max(tail, lost[-1].end())
    return f"{text[:head]}\n[…]\n{lost[-1][0]}\n{text[tail:]}"


def _enclosures(message: StoredMessage, contents: Mapping[str, str], zone: tzinfo) -> Iterator[str]:
    for passage in message.passages:
        source = {} if passage.kind == "own" else _source(passage, zone)
        if source and passage.text:
            yield _element("quote", source, passage.text)
        for file in passage.files:
            yield _element("file", _describe(file) | source, contents.get(file.ref, ""))


def _source(passage: Passage, zone: tzinfo) -> dict[str, str]:
    # The bot and staff have an attribute of their own, since anyone can call themselves either.
    author = {"from": passage.author.name, "id": passage.author.id}
    author = {"by": "staff"} | author if passage.kind == "staff" else author
    return {
        "kind": passage.kind,
        **({"by": "you"} if passage.by_bot else author),
        "at": _time(passage.sent_at, zone),
    }


def _describe(file: Attachment) -> dict[str, str]:
    return {"name": file.name, "type": file.mime, "missing": "" if file.ref else "not downloaded"}


def _element(name: str, attributes: Mapping[str, str], body: str) -> str:
    start = f"<{name}{_attributes(attributes)}"
    return f"{start}>\n{as_data(body)}\n</{name}>" if body else f"{start}/>"


def _attributes(values: Mapping[str, str]) -> str:
    return "".join(f' {name}="{_escaped(value)}"' for name, value in values.items() if value)


def _escaped(value: str) -> str:
    line = one_line(value[:NAME_CHARACTERS])
    return as_data(html.escape(line, quote=False)).replace('"', "&quot;")


def _time(seconds: float, zone: tzinfo) -> str:
    try:
        return f"{datetime.fromtimestamp(seconds, zone):%A %Y-%m-%d %H:%M %Z}" if seconds else ""
    except (ValueError, OverflowError, OSError):  # Another server's clock may say anything.
        return ""

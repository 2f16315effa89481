"""Other people's words as passages, within bounds. Nobody can shorten what another wrote, so a
quotation that is too long is cut and never refused."""

from collections.abc import Sequence
from dataclasses import replace

from lastword_shared.protocol.events import valid_text
from lastword_shared.protocol.passages import Attachment, Passage, PassageKind
from lastword_shared.protocol.people import Person
from lastword_shared.protocol.wording import NAME_CHARACTERS, shorten
from lastword_shared.seam.inbound import Message, Quote, RemoteFile

THREAD_MESSAGES = 100
THREAD_CHARACTERS = 4000
"""For each message of a thread."""
OVERHEARD_CHARACTERS = 1000


def clean_name(name: str) -> str:
    return valid_text(name[:NAME_CHARACTERS])


def clean_person(person: Person) -> Person:
    return Person(valid_text(person.id[:255]), clean_name(person.name))


def describe(file: RemoteFile) -> Attachment:
    """The file, as long as it is not downloaded."""
    mime = (file.mime or "application/octet-stream").partition(";")[0].strip().lower()
    name = valid_text(file.name or "file")[:200]
    return Attachment("", name, clean_name(mime), file.size or 0, file.is_voice)


def as_passage(kind: PassageKind, quote: Quote, files: Sequence[Attachment]) -> Passage:
    text, author = valid_text(quote.text.strip()), clean_person(quote.author)
    return Passage(kind, text, tuple(files), author, quote.by_bot, quote.id, quote.sent_at)


def overheard(message: Message, edited_at: float) -> Passage:
    """Talk in a group, for `group_context`. Its files are named and not downloaded."""
    forwarded = (f"(forwarded) {quote.text}" for quote in message.forwards)
    text = shorten("\n".join([message.text, *forwarded]), OVERHEARD_CHARACTERS)
    quote = Quote(author=message.sender, text=text, sent_at=message.sent_at, id=message.id)
    files = [describe(file) for file in message.files[:3]]
    return replace(as_passage("overheard", quote, files), edited_at=edited_at)


def unread_part(thread: Sequence[Quote], message: Message, read_until: float) -> list[Quote]:
    """What the conversation lacks of a thread. After the first time, it has the bot's answers."""
    unread = [
        replace(quote, text=shorten(quote.text, THREAD_CHARACTERS))
        for quote in thread
        if quote.id != message.id
        and not (read_until and (quote.by_bot or quote.sent_at <= read_until))
    ]
    return [*unread[:1], *unread[1:][1 - THREAD_MESSAGES :]]


def within(passages: Sequence[Passage], characters: int) -> list[Passage]:
    """The latest passages that fit. A thread keeps its first, which says what it is about."""
    first = [passage for passage in passages[:1] if passage.kind == "thread"]
    room, latest = characters - sum(len(passage.text) for passage in first), []
    for passage in reversed(passages[len(first) :]):
        if (room := room - len(passage.text)) < 0:
            break
        latest.append(passage)
    return [*first, *reversed(latest)]

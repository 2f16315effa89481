"""Makes a `Message` of a mail that has been fetched."""

from collections.abc import Sequence
from dataclasses import replace
from email.utils import parseaddr

from lastword_shared import clock
from lastword_shared.model.address import Place
from lastword_shared.model.messages import File
from lastword_shared.notices import Notice
from lastword_shared.platform.inbound import (
    COMMAND,
    Addressed,
    Message,
    Quote,
    RemoteFile,
    Unreadable,
    file_in_memory,
)
from . import EmailSettings
from .content import Content, read_content
from .headers import Header
from .quoting import Parts, Sender, split_forward, split_reply
from .signing import above_signature, without_last_pictures
from .threads import Placement

CLOCK_SECONDS = 120
"""The mail server's clock may be this far behind ours."""
LOGO_BYTES = 30_000
"""A picture in a signature or a forwarded mail is left out unless it is larger."""
MOST_FILES = 10
"""Pictures within the text fill a question up to so many files, the largest first."""
QUOTE_CHARACTERS = 8000


def empty_message(header: Header, placement: Placement) -> Message:
    """A stranger's is never refused aloud, since a reply to mail that was not asked for is spam."""
    return Message(
        chat=placement.chat,
        id=header.id or header.key,
        key=header.key,
        sender=header.sender,
        sent_at=header.received_at,
        # What had arrived when its sender was erased does not come back, whenever it is read.
        heard_at=min(clock.now(), header.received_at + CLOCK_SECONDS),
        addressed=Addressed.IMPLICITLY,
        answer_to=header.id,
    )


def refused(message: Message, notice: Notice) -> Message:
    """The message as one that cannot be read, so that ingress gives its sender this notice."""

    async def fetch(most: int) -> bytes:
        raise Unreadable(notice)

    return replace(message, files=[RemoteFile(None, None, None, fetch, is_in_memory=True)])


def read_message(
    account: EmailSettings, header: Header, placement: Placement, data: bytes
) -> Message:
    """Its `text` has only the words above the signature, which may be a command or a decision.
    If it is a question, `complete` adds the subject, the signature and the pictures.

    It raises `Unreadable`.
    """
    content, name = read_content(data), header.sender.name
    if placement.answers_us:
        parts = split_reply(content.text, Sender(*parseaddr(account.sender)), name)
    else:
        parts = split_forward(content.text)
    words = above_signature(parts.own, name)
    pictures = _pictures(content, words, parts)
    words, whole = _with_subject("" if placement.answers_us else header.subject, words, parts.own)
    message = replace(
        empty_message(header, placement),
        text=without_last_pictures(words),
        files=[file_in_memory(file) for file in content.attachments],
        reply_to=_quote(header, placement, parts),
        forwards=[Quote(text=parts.forwarded)] if parts.forwarded else (),
    )

    async def complete() -> Message:
        return replace(message, text=whole, files=[*message.files, *map(file_in_memory, pictures)])

    if header.is_also_to_others(account) and not placement.answers_us:
        # Its "Yes" may be for them, and decides nothing. A question is still answered in private.
        return replace(message, place=Place("group"), complete=complete)
    return replace(message, complete=complete)


def _with_subject(subject: str, words: str, whole: str) -> tuple[str, str]:
    """A subject heads a question, or is a command. The text is then what `/new` asks."""
    if subject.lower().split()[:1] in (["/new"], ["!new"]):
        return f"{subject}\n\n{words}".rstrip(), f"{subject}\n\n{whole}".rstrip()
    if COMMAND.fullmatch(subject):
        return subject, subject
    if subject and not COMMAND.fullmatch(words.strip()):
        return words, f"Subject: {subject}\n\n{whole}".rstrip()
    return words, whole


def _quote(header: Header, placement: Placement, parts: Parts) -> Quote | None:
    """The agent has its own answers in its history, but may not have what a program sent."""
    if not placement.answers_us:
        return None
    is_news = parts.is_quote_pointed_at or placement.is_a_programs
    text = parts.quoted[:QUOTE_CHARACTERS] if is_news else ""
    return Quote(text=text, id=header.references[-1], by_bot=True)


def _pictures(content: Content, words: str, parts: Parts) -> Sequence[File]:
    """Those that the sender shows, without logos and without those that came back in a quote."""
    shown = [
        file
        for mark, file in content.pictures.items()
        if mark in words or (len(file.data) > LOGO_BYTES and mark in parts.own + parts.forwarded)
    ]
    room = max(MOST_FILES - len(content.attachments), 0)
    largest = sorted(shown, key=lambda file: -len(file.data))[:room]
    return [file for file in shown if any(file is each for each in largest)]

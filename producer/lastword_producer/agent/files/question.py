"""What a model is given of a stored message, and of the files that came before it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from functools import partial

from lastword_producer.writing.writer import Writer
from lastword_shared.model.address import Person
from lastword_shared.model.history import people_in
from lastword_shared.model.messages import Document, File, ModelMessage, Photo
from lastword_shared.model.model_text import shorten, word_message, word_missed
from lastword_shared.model.recurrence import zone_named
from lastword_shared.model.request import Attachment, Passage, StoredMessage
from lastword_shared.model.turn import TurnRecord
from lastword_shared.platform.file_types import PDF
from lastword_shared.platform.inbound import Unreadable
from lastword_shared.redis.outage import retry_redis
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from .contents import Contents
from .extract import REQUEST_BYTES
from .left_out import tell_of_pages_left_out
from .transcription import NotTranscribed

log = logging.getLogger(__name__)

SHARE_OF_HISTORY = 20
"""One question's quotations take at most a twentieth of the history's room."""
_SHORTEST = 100
MISSED_SHARE = 3
"""What the agent has missed takes at most a third of the history's room."""
MISSED = "[Staff have had this chat. You have not seen or answered what is quoted here.]"
EARLIER_LEFT_OUT = "[Its earlier messages are left out.]"
_TURNS_AT_ONCE = 4


async def sent_before(question: TurnRecord, store: Store, history_chars: int) -> list[Passage]:
    """The latest that fit, oldest first. No one of them takes more than half of the room."""
    room = history_chars // SHARE_OF_HISTORY
    longest = room // 2
    passages: list[Passage] = []
    for name in reversed(question.request.sent.split()):
        if room < _SHORTEST:
            break
        turn = await retry_redis(partial(store.turns.get, name))
        if turn and (passage := _quoted(turn, min(room, longest))):
            passages.append(passage)
            room -= len(passage.text)
    return passages[::-1]


def _quoted(turn: TurnRecord, characters: int) -> Passage | None:
    if not turn.final or (turn.state == "dead" and not turn.retried_as):
        return None  # The chat never saw it.
    text = shorten("\n\n".join(filter(None, [turn.final.text, turn.final.ending])), characters)
    files = tuple(Attachment("", media.name, media.mime) for media in turn.final.media)
    if turn.author:
        return Passage("staff", text, files, Person(name=turn.author), sent_at=turn.accepted_at)
    return Passage("sent", text, files, by_bot=True, sent_at=turn.accepted_at)


async def _missed_turns(question: TurnRecord, store: Store) -> AsyncIterator[TurnRecord]:
    """The latest comes first. The question itself is left out, if it is one of them asked
    again, and so is whoever is being erased."""
    names = question.request.missed.split()[::-1]
    for start in range(0, len(names), _TURNS_AT_ONCE):
        reads = (partial(store.turns.get, name) for name in names[start : start + _TURNS_AT_ONCE])
        turns = [turn for turn in await asyncio.gather(*map(retry_redis, reads)) if turn]
        senders = {turn.request.sender for turn in turns} - {""}
        erased_at = await retry_redis(partial(store.erasures.of_people, question.chat, senders))
        for turn in turns:
            is_erased = erased_at.get(turn.request.sender, 0) >= turn.first_asked_at
            if turn.request.id != question.request.id and not is_erased:
                yield turn


def _cut(message: StoredMessage, characters: int, keeps_files: bool) -> StoredMessage:
    """Its sender's words get half of the room, and what they quote shares a quarter."""

    def cut(passage: Passage) -> Passage:
        share = 2 if passage.kind == "own" else 4 * len(message.passages)
        files = tuple(file if keeps_files else replace(file, ref="") for file in passage.files)
        return replace(passage, text=shorten(passage.text, characters // share), files=files)

    return replace(message, passages=tuple(map(cut, message.passages)))


def _joined(earlier: ModelMessage, later: ModelMessage) -> ModelMessage:
    return ModelMessage(
        "user",
        "\n".join(filter(None, [earlier.text, later.text])),
        files=earlier.files + later.files,
        photos=earlier.photos + later.photos,
        documents=earlier.documents + later.documents,
        people=tuple(sorted({*earlier.people, *later.people})),
    )


TRANSCRIBED = "[A voice note. The words of its message are a transcript, which may have errors.]"
ONLY_THE_START = "[This is the start of the file. The rest is no longer kept; ask for it again.]"


@dataclass
class _Parts:
    """The files of one question, sorted by how they reach the model."""

    turn: str
    inline_room: int
    excerpt_room: int
    page_room: int
    page_bytes: int = REQUEST_BYTES
    texts: dict[str, str] = field(default_factory=dict)
    files: list[File] = field(default_factory=list)
    photos: list[Photo] = field(default_factory=list)
    documents: list[Document] = field(default_factory=list)

    def add(self, attachment: Attachment, file: File, is_prepared: bool) -> str:
        """Returns the words of a voice note, which belong to its passage."""
        file = self._with_pages_that_fit(file)
        pages = len(file.shown_pages)
        size = max(len(file.data), sum(len(page.data) for page in file.pages))
        # A copy of a picture is a JPEG, whatever the stored file is.
        media = attachment.media if is_prepared else replace(attachment.media, mime=file.mime)
        if file.mime.startswith("image/") and not file.text:
            self.files.append(file)
            self.photos.append(Photo(self.turn, media, size, is_prepared, pages))
        elif file.mime == PDF or len(file.text) > self.inline_room:
            # Apart from the question, it can be cut to fit a model, and swells no checkpoint.
            excerpt = file.text[: self.excerpt_room]
            self.excerpt_room -= len(excerpt)
            self.files.append(file)
            self.documents.append(Document(self.turn, media, size, len(file.text), excerpt, pages))
        else:
            self.inline_room -= len(file.text)
            self.texts[attachment.ref] = TRANSCRIBED if attachment.is_voice else file.text
            return file.text if attachment.is_voice else ""
        return ""

    def _with_pages_that_fit(self, file: File) -> File:
        fitting = 0
        for page in file.shown_pages[: self.page_room]:
            if len(page.data) > self.page_bytes:
                break
            fitting, self.page_bytes = fitting + 1, self.page_bytes - len(page.data)
        self.page_room -= fitting
        return file.with_pages(fitting)

    def with_text(self, text: str) -> ModelMessage:
        photos, documents = tuple(self.photos), tuple(self.documents)
        return ModelMessage(
            "user", text, files=tuple(self.files), photos=photos, documents=documents
        )


@dataclass(frozen=True)
class QuestionReader:
    contents: Contents
    settings: Settings

    def without_files(self, turn: TurnRecord) -> ModelMessage:
        return ModelMessage("user", word_message(turn.message, {}, self._zone))

    async def read(self, turn: TurnRecord, writer: Writer) -> tuple[ModelMessage, list[File]]:
        """The question as the history will keep it, and the files that go to the model with it.

        Raises `Unreadable` or `NotTranscribed` for a file without which it cannot be answered.
        If that file is at fault, the turn's files are removed first.
        """
        settings = self.settings
        limits, excerpt_room = settings.limits, settings.agent.history_chars // 3
        parts = _Parts(turn.request.id, limits.question_chars, excerpt_room, limits.scan_pages)
        passages = await sent_before(turn, self.contents.store, settings.agent.history_chars)
        try:
            for passage in turn.message.passages:
                passages.append(await self._read_passage(turn, passage, parts, writer))
        except (Unreadable, NotTranscribed) as error:
            is_refused = isinstance(error, Unreadable) or error.kind.blames_the_request
            may_hold_an_answers = turn.progress.checkpoint or turn.retry_of
            if is_refused and not may_hold_an_answers:
                await self.contents.discard(turn)
            raise
        await tell_of_pages_left_out(turn, parts.files, self.contents.store, settings)
        text = word_message(
            replace(turn.message, passages=tuple(passages)), parts.texts, self._zone
        )
        question = _joined(await self._read_missed(turn), parts.with_text(text))
        return replace(question, files=()), list(question.files)

    async def with_recent_files(
        self, history: Sequence[Sequence[ModelMessage]]
    ) -> list[list[ModelMessage]]:
        messages = [message for turn in history for message in turn]
        photos = await self._recent_photos([each for m in messages for each in m.photos])
        documents = await self._recent_documents([each for m in messages for each in m.documents])

        def with_files(message: ModelMessage) -> ModelMessage:
            files = [photos[each] for each in message.photos]
            files += [documents[each] for each in message.documents]
            return replace(message, files=tuple(files)) if files else message

        return [[with_files(message) for message in turn] for turn in history]

    async def _read_missed(self, question: TurnRecord) -> ModelMessage:
        """The latest of what the agent has missed that fits, with as many files as one turn has."""
        room, heading = self.settings.agent.history_chars // MISSED_SHARE, MISSED
        missed, files, pages = ModelMessage("user"), 0, self.settings.limits.scan_pages
        # A recording is waited for only once, or it could fail each of the chat's later questions.
        may_wait = self.settings.agent.wait_seconds > 0 and not question.progress.waiting_since
        async for turn in _missed_turns(question, self.contents.store):
            files += len(turn.message.files)
            keeps_files = files <= self.settings.limits.files_per_turn
            read = await self._read_missed_turn(
                turn, max(room, 4 * _SHORTEST), pages, keeps_files, may_wait
            )
            pages -= sum(len(file.shown_pages) for file in read.files)
            room -= len(read.text) + sum(len(each.excerpt) for each in read.documents)
            if room < 0:
                heading = f"{MISSED}\n{EARLIER_LEFT_OUT}"
                break
            missed = _joined(read, missed)
        return _joined(ModelMessage("user", heading), missed) if missed.text else missed

    async def _read_missed_turn(
        self, turn: TurnRecord, characters: int, pages: int, keeps_files: bool, may_wait: bool
    ) -> ModelMessage:
        parts = _Parts(turn.request.id, characters // 8, characters // 8, pages)
        message = _cut(turn.message, characters, keeps_files)
        passages = await sent_before(turn, self.contents.store, characters)
        for passage in message.passages:
            passages.append(await self._read_passage(turn, passage, parts, None, may_wait))
        if turn.author and (written := _quoted(turn, characters // 2)):
            passages.append(written)
        text = word_missed(replace(message, passages=tuple(passages)), parts.texts, self._zone)
        return replace(parts.with_text(text), people=people_in(message))

    async def _read_passage(
        self,
        turn: TurnRecord,
        passage: Passage,
        parts: _Parts,
        writer: Writer | None,
        may_wait: bool = True,
    ) -> Passage:
        """What the asker sent must be read. A file that they only point at may be just named, and
        so may one of a missed turn, which has no writer."""
        is_needed, words = writer and passage.kind in ("own", "forward"), [passage.text]
        for attachment in (file for file in passage.files if file.ref):
            try:
                file, is_prepared = await self.contents.read(turn, writer, attachment)
                words.append(parts.add(attachment, file, is_prepared))
            except Unreadable as problem:
                if is_needed:
                    raise
                parts.texts[attachment.ref] = f"[This file could not be read. {problem}]"
            except NotTranscribed as error:
                if is_needed or (error.kind.passing and may_wait):
                    raise
                log.warning("a quoted recording goes without its words: %s", error)
                parts.texts[attachment.ref] = f"[This file could not be read. {error.cause}]"
        return replace(passage, text="\n".join(filter(None, words)))

    async def _recent_photos(self, photos: Sequence[Photo]) -> dict[Photo, File]:
        """The latest have their bytes, as far as a request has room. For each of the others
        the model gets a note."""
        limits = self.settings.limits
        files = {photo: File(photo.media.name, b"", photo.media.mime) for photo in photos}
        room, pages = min(limits.file_bytes, REQUEST_BYTES), limits.scan_pages
        for photo in photos[::-1][: limits.recent_photos]:
            if (room := room - photo.size) >= 0:
                files[photo] = (await self.contents.see_again(photo)).with_pages(pages)
                pages -= len(files[photo].shown_pages)
        return files

    async def _recent_documents(self, documents: Sequence[Document]) -> dict[Document, File]:
        """The latest are whole, as far as a request has room. The others are excerpts."""
        limits = self.settings.limits
        files = {document: _excerpt_of(document) for document in documents}
        size = min(limits.file_bytes, REQUEST_BYTES)
        length, pages = limits.document_chars, limits.scan_pages
        for document in documents[::-1][: limits.files_per_turn]:
            if min(size, length) <= 0 or document.size > size:
                break
            size, length = size - document.size, length - document.length
            if document.size or len(document.excerpt) < document.length:
                file = await self.contents.read_again(document) or files[document]
                files[document] = file.with_pages(pages)
                pages -= len(files[document].shown_pages)
        return files

    @property
    def _zone(self) -> tzinfo:
        return zone_named(self.settings.time_zone)


def _excerpt_of(document: Document) -> File:
    is_whole = len(document.excerpt) == document.length
    text = document.excerpt if is_whole else f"{document.excerpt}\n{ONLY_THE_START}"
    return File(document.media.name, b"", document.media.mime, text)

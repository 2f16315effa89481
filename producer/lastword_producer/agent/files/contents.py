"""The contents of a turn's stored files, as a model takes them."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from lastword_producer.writing.writer import Writer
from lastword_shared import codec
from lastword_shared.decoding import NotText, decode
from lastword_shared.model.address import Address
from lastword_shared.model.events import Media
from lastword_shared.model.messages import Document, File
from lastword_shared.model.request import Attachment
from lastword_shared.model.turn import TurnRecord
from lastword_shared.platform.file_types import PDF, PICTURE_TYPES, check_length, is_sound
from lastword_shared.platform.inbound import Unreadable
from lastword_shared.redis.outage import retry_redis
from lastword_shared.runtime.fairness import FairSemaphore
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.files.files import extract_of
from lastword_shared.store.files.quota import OverQuota
from .pdf import Extract, PdfReader
from .transcription import NO_WORDS, transcribe

EXPIRED = "I no longer have that file. Please send it again."
AT_ONCE, OF_AN_ACCOUNT, OF_A_PERSON = 32, 24, 2
"""So many transcriptions. A server may take one at a time, so nobody gets to fill its queue."""


@dataclass(frozen=True)
class Contents:
    """A transcript or a PDF's text is stored beside its file, so it is made only once."""

    store: Store
    settings: Settings
    pdfs: PdfReader
    _transcriptions: FairSemaphore = field(
        default_factory=partial(FairSemaphore, AT_ONCE, OF_A_PERSON, OF_AN_ACCOUNT)
    )

    async def read(self, turn: TurnRecord, writer: Writer | None, attachment: Attachment) -> File:
        """A file of the turn's request, with its `text`, and with its bytes if a model may take
        them. Raises `Unreadable` or `NotTranscribed`. Only the turn's own `writer` can store what
        was read."""
        media = attachment.media
        file = await self.load(turn.request.id, media)
        if media.mime in PICTURE_TYPES and not attachment.is_voice:
            return file
        if not file.data:
            raise Unreadable(EXPIRED)
        is_speech = attachment.is_voice or is_sound(media.mime)
        if not (is_speech or media.mime == PDF):
            return await _as_text(file)
        if not (extract := await self._stored_extract(turn.request.id, media)):
            asker = Address.parse(turn.chat).account, turn.request.sender or turn.chat
            reading = self._listen(file, *asker) if is_speech else self.pdfs.read(file.data, *asker)
            extract = await reading
            with suppress(OverQuota):  # It is only made again, or a follow-up has its start.
                if writer:
                    stored = codec.dump(extract).encode()
                    await writer.store_file(extract_of(media.ref), stored, for_request=True)
        return _with(extract, file)

    async def read_again(self, document: Document) -> File | None:
        """The document of an earlier turn, unless that turn's files have expired."""
        turn, media = document.turn, document.media
        if extract := await self._stored_extract(turn, media):
            file = await self.load(turn, media) if extract.goes_whole else File(media.name, b"")
            return _with(extract, replace(file, mime=media.mime))
        file = await self.load(turn, media)
        return await _as_text(file) if file.data and file.mime.startswith("text/") else None

    async def load(self, turn: str, media: Media) -> File:
        """A file that has expired has no bytes."""
        file = await retry_redis(partial(self.store.files.load, turn, media))
        return file or File(media.name, b"", media.mime)

    async def discard(self, turn: TurnRecord) -> None:
        """Removes the files of a question that is refused, and their copies in a hosted chat."""
        chat = Address.parse(turn.chat)
        sent = [passage.id for passage in turn.message.passages if passage.kind == "own"]
        await retry_redis(partial(self.store.hosted.drop_sent_files, chat, sent))
        await retry_redis(partial(self.store.files.drop_all, chat, turn.request.id))

    async def _listen(self, sound: File, account: str, person: str) -> Extract:
        async with self._transcriptions.hold(account, person):
            words = await transcribe(self.settings.transcription, sound)
        if not words:
            raise Unreadable(NO_WORDS)
        check_length(words, self.settings.limits)
        return Extract(words)

    async def _stored_extract(self, turn: str, media: Media) -> Extract | None:
        stored = await self.load(turn, replace(media, ref=extract_of(media.ref)))
        return codec.load(Extract, stored.data.decode()) if stored.data else None


def _with(extract: Extract, file: File) -> File:
    return replace(file, text=extract.text, data=file.data if extract.goes_whole else b"")


async def _as_text(file: File) -> File:
    try:
        text = await asyncio.to_thread(decode, file.data, "I cannot read that file")
    except NotText as error:
        raise Unreadable(f"{error}.") from None
    return replace(file, data=b"", text=text)

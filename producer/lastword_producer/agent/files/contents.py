"""The contents of a turn's stored files, as a model takes them."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import zip_longest

from lastword_producer.writing.writer import Writer
from lastword_shared.decoding import decode
from lastword_shared.model.address import Address
from lastword_shared.model.events import Media
from lastword_shared.model.messages import Document, File, Photo
from lastword_shared.model.request import Attachment
from lastword_shared.model.turn import TurnRecord
from lastword_shared.notices import Notice
from lastword_shared.platform.file_types import PICTURE_TYPES, check_length, identify, is_sound
from lastword_shared.platform.inbound import Unreadable
from lastword_shared.redis.outage import retry_redis
from lastword_shared.runtime.fairness import FairSemaphore
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.files.files import extract_of
from lastword_shared.store.files.quota import OverQuota
from .extract import Extract
from .picture_header import is_ready
from .reading import FileReader
from .transcription import transcribe

AT_ONCE, OF_AN_ACCOUNT, OF_A_PERSON = 32, 24, 2
"""So many transcriptions. A server may take one at a time, so nobody gets to fill its queue."""
JPEG = "image/jpeg"


@dataclass(frozen=True)
class Contents:
    """Reads stored files. What is made of one is stored beside it, so it is made only once."""

    store: Store
    settings: Settings
    reader: FileReader
    _transcriptions: FairSemaphore = field(
        default_factory=partial(FairSemaphore, AT_ONCE, OF_A_PERSON, OF_AN_ACCOUNT)
    )

    async def read(
        self, turn: TurnRecord, writer: Writer | None, attachment: Attachment
    ) -> tuple[File, bool]:
        """A file of the turn's request as a model takes it, and whether that is a copy of a
        picture. Raises `Unreadable` or `NotTranscribed`. Only the turn's own `writer` can store
        what was read."""
        media, is_voice = attachment.media, attachment.is_voice
        file = await self.load(turn.request.id, media)
        if not file.data:
            if media.mime.startswith("image/"):
                return file, False
            raise Unreadable(Notice("files.expired"))
        file, is_done = await asyncio.to_thread(self._examine, file, is_voice)
        if is_done:
            return file, False
        if not (extract := await self._stored_extract(turn.request.id, media)):
            extract = await self._extract(turn, file, is_voice)
            with suppress(OverQuota):  # It is only made again, or a follow-up has its start.
                if writer:
                    stored = b"".join(extract.encode())
                    await writer.store_file(extract_of(media.ref), stored, for_request=True)
        return _with(extract, file), not (extract.goes_whole or extract.text)

    async def read_result(self, turn: TurnRecord, file: File) -> File:
        """A tool's file as a model takes it. One that cannot be read says why, in its `text`."""
        if not file.data:
            return file
        try:
            file, is_done = await asyncio.to_thread(self._examine, file)
            if is_done or is_sound(file.mime):
                return file
            return _with(await self._extract(turn, file), file)
        except Unreadable as problem:
            return replace(file, data=b"", text=f"[This file could not be read. {problem}]")

    async def read_again(self, document: Document) -> File | None:
        """The document of an earlier turn, unless that turn's files have expired."""
        turn, media = document.turn, document.media
        if extract := await self._stored_extract(turn, media):
            file = await self.load(turn, media) if extract.goes_whole else File(media.name, b"")
            return _with(extract, replace(file, mime=media.mime)).with_pages(document.pages)
        file = await self.load(turn, media)
        if not (file.data and file.mime.startswith("text/")):
            return None
        return replace(file, data=b"", text=await asyncio.to_thread(decode, file.data, file.name))

    async def see_again(self, photo: Photo) -> File:
        """The picture of an earlier turn. It has no bytes if that turn's files have expired."""
        if not photo.is_prepared:
            return await self.load(photo.turn, photo.media)
        unseen = File(photo.media.name, b"", photo.media.mime)
        if extract := await self._stored_extract(photo.turn, photo.media):
            return _with(extract, unseen).with_pages(photo.pages)
        # It came during a pause, or there was no room for its copy.
        file = await self.load(photo.turn, photo.media)
        if file.data and (turn := await retry_redis(partial(self.store.turns.get, photo.turn))):
            with suppress(Unreadable):
                return _with(await self._extract(turn, file), file).with_pages(photo.pages)
        return unseen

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

    def _examine(self, file: File, is_voice: bool = False) -> tuple[File, bool]:
        """The file with its true type, which nobody has checked if a tool gave it, and whether
        it needs no more. A text and an ordinary picture do not."""
        file = replace(file, mime=identify(file, is_voice, self.settings.limits))
        if file.mime.startswith("text/") and not is_voice:
            return replace(file, data=b"", text=decode(file.data, file.name)), True
        return file, file.mime in PICTURE_TYPES and not is_voice and is_ready(file.data)

    async def _extract(self, turn: TurnRecord, file: File, is_voice: bool = False) -> Extract:
        asker = Address.parse(turn.chat).account, turn.request.sender or turn.chat
        if not (is_voice or is_sound(file.mime)):
            return await self.reader.read(file.data, file.mime, *asker)
        async with self._transcriptions.hold(*asker):
            words = await transcribe(self.settings.transcription, file)
        if not words:
            raise Unreadable(Notice("files.no_words"))
        check_length(words, self.settings.limits)
        return Extract(words)

    async def _stored_extract(self, turn: str, media: Media) -> Extract | None:
        stored = await self.load(turn, replace(media, ref=extract_of(media.ref)))
        return Extract.decode(stored.data) if stored.data else None


def _with(extract: Extract, file: File) -> File:
    file = replace(file, data=file.data if extract.goes_whole else b"", note=extract.note)
    if extract.pictures and not extract.pages:
        return replace(file, data=next(iter(extract.pictures)), mime=JPEG)
    pages = zip_longest(extract.pages, extract.pictures)
    return replace(
        file, text=extract.text, pages=tuple(File(name, data or b"", JPEG) for name, data in pages)
    )

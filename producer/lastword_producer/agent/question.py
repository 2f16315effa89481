"""What a model is given of a stored message, and of the photos that came before it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, tzinfo
from functools import partial
from zoneinfo import ZoneInfo

from lastword_producer.reading import read_file
from lastword_shared.protocol.events import Media
from lastword_shared.protocol.messages import File, Message, Photo
from lastword_shared.protocol.turn import TurnRecord
from lastword_shared.protocol.wording import word_message
from lastword_shared.seam.inbound import Unreadable
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.outage import patiently


@dataclass(frozen=True)
class QuestionReader:
    store: Store
    settings: Settings

    def without_files(self, turn: TurnRecord) -> Message:
        return Message("user", word_message(turn.message, {}, self._zone))

    async def read(self, turn: TurnRecord) -> tuple[Message, list[File]]:
        """The question as the history will keep it, and the files that go to the model with it."""
        texts, files, photos = {}, [], []
        for attachment in turn.message.files:
            file = await self._load(turn.id, attachment.media)
            try:
                content = read_file(file, self.settings.limits) if file.data else ""
            except Unreadable as problem:  # Ingress took it, but may have had other limits.
                content = f"[This file could not be read. {problem}]"
            if isinstance(content, str):
                texts[attachment.ref] = content
            else:
                files.append(content)
                photos.append(Photo(turn.id, attachment.media, len(content.data)))
        text = word_message(turn.message, texts, self._zone)
        return Message("user", text, photos=tuple(photos)), files

    async def with_recent_photos(self, history: Sequence[Sequence[Message]]) -> list[list[Message]]:
        """The history with its latest photos attached, up to the size of one file in all. Each of
        the others is attached with no bytes, for which the model gets a note."""
        limits = self.settings.limits
        photos = [photo for turn in history for message in turn for photo in message.photos]
        files = {photo: File(photo.media.name, b"", photo.media.mime) for photo in photos}
        room = limits.file_bytes
        for photo in photos[::-1][: limits.recent_photos]:
            if (room := room - photo.size) >= 0:
                files[photo] = await self._load(photo.turn, photo.media)
        return [
            [
                replace(m, files=tuple(map(files.__getitem__, m.photos))) if m.photos else m
                for m in t
            ]
            for t in history
        ]

    @property
    def _zone(self) -> tzinfo:
        name = self.settings.time_zone
        return UTC if name == "UTC" else ZoneInfo(name)  # UTC needs no database of zones.

    async def _load(self, turn: str, media: Media) -> File:
        """A file that has expired has no bytes."""
        file = await patiently(partial(self.store.files.load, turn, media))
        return file or File(media.name, b"", media.mime)

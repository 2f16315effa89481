"""What a message holds beside text: a file to download, or something that cannot be read."""

import asyncio
import logging
from contextlib import aclosing

from aiogram.exceptions import TelegramBadRequest
from aiogram.types import Document, Message, PhotoSize
from aiohttp import ClientError

from lastword_producer.ingress.telegram.api import ERRORS, Api
from lastword_shared.messages import File

log = logging.getLogger(__name__)

DOWNLOAD_SECONDS = 30
_PAUSES = (0, 0.25, 1)
_UNREADABLE = {
    "voice": "voice messages",
    "video_note": "video messages",
    "sticker": "stickers",
    "animation": "animations",
    "video": "videos",
    "audio": "audio",
    "story": "stories",
    "paid_media": "paid media",
    "location": "locations",
    "contact": "contacts",
    "poll": "polls",
    "checklist": "checklists",
    "dice": "dice",
    "game": "games",
}


class Unreadable(Exception):
    """Its message is a sentence for the sender."""


def has_content(message: Message) -> bool:
    """False for a service message, such as that someone joined."""
    return not message.model_fields_set.isdisjoint(("text", "photo", "document", *_UNREADABLE))


async def files_of(api: Api, message: Message, limit: int) -> list[File]:
    for kind, plural in _UNREADABLE.items():
        if kind in message.model_fields_set:
            raise Unreadable(f"I cannot read {plural}. Send me text, a photo or a text file.")
    if message.photo:
        fitting = [size for size in message.photo if (size.file_size or 0) <= limit]
        photo = max(fitting or message.photo, key=lambda size: size.width)
        return [File("photo.jpg", await _download(api, photo, limit), "image/jpeg")]
    if document := message.document:
        mime = document.mime_type or "application/octet-stream"
        return [File(document.file_name or "file", await _download(api, document, limit), mime)]
    return []


async def _download(api: Api, file: PhotoSize | Document, limit: int) -> bytes:
    if (file.file_size or 0) > limit:
        raise _too_large(limit)
    for pause in _PAUSES:
        await asyncio.sleep(pause)
        try:
            async with asyncio.timeout(DOWNLOAD_SECONDS):
                return await _fetch(api, file.file_id, limit)
        except (*ERRORS, ClientError, TimeoutError) as error:
            log.warning("%s: a download failed (%s)", api.name, type(error).__name__)
            if isinstance(error, TelegramBadRequest) and "too big" in error.message:
                raise Unreadable("Telegram does not let bots download a file so large.") from None
            if isinstance(error, TelegramBadRequest | TimeoutError):
                break
    raise Unreadable("I could not download that file. Please send it again.")


async def _fetch(api: Api, file_id: str, limit: int) -> bytes:
    session, data = api.bot.session, bytearray()
    url = session.api.file_url(api.bot.token, (await api.bot.get_file(file_id)).file_path or "")
    async with aclosing(session.stream_content(url)) as chunks:
        async for chunk in chunks:
            data += chunk
            if len(data) > limit:
                raise _too_large(limit)
    return bytes(data)


def _too_large(limit: int) -> Unreadable:
    return Unreadable(f"That is too much for me: a file may have {limit:,} bytes.")

"""What a message holds beside text: a file to download, or something that cannot be read."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

from aiogram.exceptions import TelegramBadRequest
from aiogram.types import Message
from aiohttp import ClientError

from lastword_platforms.telegram.client import ERRORS, Api
from lastword_producer.ingress.downloads import (
    FAILED,
    RemoteFile,
    Unreadable,
    cannot_read,
    download,
)
from lastword_shared.protocol.messages import File
from lastword_shared.settings import Limits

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


def has_content(message: Message) -> bool:
    """False for a service message, such as that someone joined."""
    return not message.model_fields_set.isdisjoint(("text", "photo", "document", *_UNREADABLE))


async def files_of(api: Api, message: Message, limits: Limits) -> list[File]:
    for kind, plural in _UNREADABLE.items():
        if kind in message.model_fields_set:
            raise cannot_read(plural)
    if message.photo:
        fitting = [size for size in message.photo if (size.file_size or 0) <= limits.file_bytes]
        photo = max(fitting or message.photo, key=lambda size: size.width)
        chunks = partial(_chunks, api, photo.file_id)
        file = RemoteFile("photo.jpg", "image/jpeg", photo.file_size, chunks)
    elif document := message.document:
        chunks = partial(_chunks, api, document.file_id)
        file = RemoteFile(document.file_name, document.mime_type, document.file_size, chunks)
    else:
        return []
    return await download(api.name, [file], limits)


async def _chunks(api: Api, file_id: str) -> AsyncGenerator[bytes, None]:
    try:
        file = await api.bot.get_file(file_id)
    except TelegramBadRequest as error:
        if "too big" in error.message:
            raise Unreadable("Telegram does not let bots download a file so large.") from None
        raise Unreadable(FAILED) from None
    except ERRORS:
        raise ClientError from None
    if not (file and file.file_path):
        raise Unreadable(FAILED)
    url = api.bot.session.api.file_url(api.bot.token, file.file_path)
    async with aclosing(api.bot.session.stream_content(url)) as chunks:
        async for chunk in chunks:
            yield chunk

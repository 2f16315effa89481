"""What a message holds beside text: files to download, or something that cannot be read."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from functools import partial

import aiohttp
from discord import Message

from lastword_producer.ingress.downloads import RemoteFile, cannot_read, download
from lastword_shared.protocol.messages import File
from lastword_shared.seam.proxy import proxy_for
from lastword_shared.settings.schema import Limits

MESSAGES_AT_ONCE = 4


class Downloads:
    def __init__(self, name: str, limits: Limits) -> None:
        self._name, self._limits = name, limits
        self._room = asyncio.Semaphore(MESSAGES_AT_ONCE)

    @asynccontextmanager
    async def files_of(self, message: Message) -> AsyncIterator[list[File]]:
        """Only a few messages are in this block at once, which bounds the bytes in memory."""
        _check_kind(message)
        forwarded = [file for part in message.message_snapshots for file in part.attachments]
        files = [
            RemoteFile(file.filename, file.content_type, file.size, partial(_chunks, file.url))
            for file in (*message.attachments, *forwarded)
        ]
        async with self._room if files else nullcontext():
            yield await download(self._name, files, self._limits)


def _check_kind(message: Message) -> None:
    unreadable = {
        "voice messages": message.flags.voice,
        "stickers": message.stickers and not message.content,
        "polls": message.poll is not None,
    }
    for kind, is_there in unreadable.items():
        if is_there:
            raise cannot_read(kind)


async def _chunks(url: str) -> AsyncGenerator[bytes, None]:
    """discord.py's own `read` has no limit on size. The URL is signed, and needs no token."""
    async with (
        aiohttp.ClientSession(proxy=proxy_for(url)) as session,
        session.get(url, raise_for_status=True) as response,
    ):
        async for chunk in response.content.iter_any():
            yield chunk

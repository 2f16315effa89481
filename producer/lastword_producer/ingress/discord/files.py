"""What a message holds beside text: files to download, or something that cannot be read."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

import aiohttp
from discord import Attachment, Message

from lastword_shared.messages import File
from lastword_shared.proxy import proxy_for
from lastword_shared.settings.schema import Limits

log = logging.getLogger(__name__)

DOWNLOAD_SECONDS = 30
MESSAGES_AT_ONCE = 4
_PAUSES = (0, 0.25, 1)


class Unreadable(Exception):
    """Its message is a sentence for the sender."""


class Downloads:
    def __init__(self, name: str, limits: Limits) -> None:
        self._name, self._limits = name, limits
        self._room = asyncio.Semaphore(MESSAGES_AT_ONCE)

    @asynccontextmanager
    async def files_of(self, message: Message) -> AsyncIterator[list[File]]:
        """Only a few messages are in this block at once, which bounds the bytes in memory."""
        forwarded = [file for part in message.message_snapshots for file in part.attachments]
        attachments = [*message.attachments, *forwarded]
        self._check(message, attachments)
        async with self._room if attachments else nullcontext():
            yield [await self._download(attachment) for attachment in attachments]

    def _check(self, message: Message, attachments: list[Attachment]) -> None:
        unreadable = {
            "voice messages": message.flags.voice,
            "stickers": message.stickers and not message.content,
            "polls": message.poll is not None,
        }
        for kind, is_there in unreadable.items():
            if is_there:
                raise Unreadable(f"I cannot read {kind}. Send me text, a photo or a text file.")
        if len(attachments) > (most := self._limits.files_per_turn):
            raise Unreadable(f"That is too much for me: a turn may have {most} files.")
        for attachment in attachments:
            self._check_size(attachment.size)

    def _check_size(self, size: int) -> None:
        if size > (most := self._limits.file_bytes):
            raise Unreadable(f"That is too much for me: a file may have {most:,} bytes.")

    async def _download(self, attachment: Attachment) -> File:
        mime = (attachment.content_type or "application/octet-stream").partition(";")[0]
        for pause in _PAUSES:
            await asyncio.sleep(pause)
            try:
                return File(attachment.filename, await self._fetch(attachment.url), mime)
            except (aiohttp.ClientError, TimeoutError) as error:
                log.warning("%s: a download failed (%s)", self._name, type(error).__name__)
                if isinstance(error, TimeoutError):
                    break
        raise Unreadable("I could not download that file. Please send it again.")

    async def _fetch(self, url: str) -> bytes:
        """discord.py's own `read` has no limit on size. The URL is signed, and needs no token."""
        data, timeout = bytearray(), aiohttp.ClientTimeout(total=DOWNLOAD_SECONDS)
        async with (
            aiohttp.ClientSession(timeout=timeout, proxy=proxy_for(url)) as session,
            session.get(url, raise_for_status=True) as response,
        ):
            async for chunk in response.content.iter_any():
                data += chunk
                self._check_size(len(data))
        return bytes(data)

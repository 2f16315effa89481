"""Downloads a message's files within the limits, on any platform."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass

from aiohttp import ClientError

from lastword_shared.protocol.messages import File
from lastword_shared.settings import Limits

log = logging.getLogger(__name__)

DOWNLOAD_SECONDS = 30
"""For all the files of a message together."""
FAILED = "I could not download that file. Please send it again."
_PAUSES = (0, 0.25, 1)


class Unreadable(Exception):
    """Its message is a sentence for the sender."""


@dataclass(frozen=True, slots=True)
class RemoteFile:
    """A file as the platform describes it."""

    name: str | None
    mime: str | None
    size: int | None
    chunks: Callable[[], AsyncGenerator[bytes, None]]
    """Makes one attempt. After a `ClientError` or an `OSError` there is another."""


def cannot_read(kind: str) -> Unreadable:
    return Unreadable(f"I cannot read {kind}. Send me text, a photo or a text file.")


async def download(account: str, files: Sequence[RemoteFile], limits: Limits) -> list[File]:
    if len(files) > limits.files_per_turn:
        raise Unreadable(f"That is too much for me: a turn may have {limits.files_per_turn} files.")
    for file in files:
        _check_size(file.size or 0, limits)
    try:
        async with asyncio.timeout(DOWNLOAD_SECONDS):
            return [await _insist(account, file, limits) for file in files]
    except TimeoutError:
        log.warning("%s: a download took over %d s", account, DOWNLOAD_SECONDS)
        raise Unreadable(FAILED) from None


async def _insist(account: str, file: RemoteFile, limits: Limits) -> File:
    mime = (file.mime or "application/octet-stream").partition(";")[0]
    for pause in _PAUSES:
        await asyncio.sleep(pause)
        try:
            return File(file.name or "file", await _read(file, limits), mime)
        except (ClientError, OSError) as error:  # its text may quote a URL that grants access
            log.warning("%s: a download failed (%s)", account, type(error).__name__)
    raise Unreadable(FAILED)


async def _read(file: RemoteFile, limits: Limits) -> bytes:
    data = bytearray()
    async with aclosing(file.chunks()) as chunks:
        async for chunk in chunks:
            data += chunk
            _check_size(len(data), limits)
    return bytes(data)


def _check_size(size: int, limits: Limits) -> None:
    if size > limits.file_bytes:
        raise Unreadable(f"That is too much for me: a file may have {limits.file_bytes:,} bytes.")

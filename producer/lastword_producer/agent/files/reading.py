"""Reads a PDF, an office document or a picture in a child process, within time and memory."""

import asyncio
import math
import os
import sys
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress

from lastword_shared import codec
from lastword_shared.notices import Notice
from lastword_shared.platform.file_types import OFFICE_KINDS, PDF
from lastword_shared.platform.inbound import Unreadable
from lastword_shared.runtime.fairness import FairSemaphore
from lastword_shared.settings import Limits
from .child import Job
from .extract import Cause, Extract, NotRead

AT_ONCE = 2
"""One person gets one of these readers, so the other is free for whoever comes next."""
MEMORY_BYTES = 320 * 2**20

_INHERITED = ("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "LD_LIBRARY_PATH", "HOME")
# Each thread of a library would reserve tens of megabytes, which count against the limit.
_ONE_THREAD = {"MALLOC_ARENA_MAX": "1", "OPENBLAS_NUM_THREADS": "1"}


class FileReader:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._readers = FairSemaphore(AT_ONCE)

    async def read(self, data: bytes, mime: str, account: str, person: str) -> Extract:
        """`mime` is the file's true type. Raises `Unreadable`."""
        async with self._readers.hold(account, person):
            output = await self._run(data, "pdf" if mime == PDF else OFFICE_KINDS.get(mime, mime))
        try:
            extract = Extract.decode(output)
            if not (extract.text or extract.goes_whole or extract.pictures):
                raise NotRead("too large")
            return extract
        except NotRead as problem:
            notices = _pdf_notices(self._limits) if mime == PDF else _notices(self._limits)
            raise Unreadable(notices[problem.cause]) from None

    async def _run(self, data: bytes, kind: str) -> bytes:
        """What the child has written by the time that it ends or is killed."""
        limits, output = self._limits, bytearray()
        seconds, characters = math.ceil(limits.pdf_seconds), limits.document_chars
        job = Job(kind, limits.pdf_pages, limits.scan_pages, characters, seconds, MEMORY_BYTES)
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", Job.__module__, codec.dump(job)),
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,  # The libraries' warnings quote the document.
            env={name: os.environ[name] for name in _INHERITED if name in os.environ} | _ONE_THREAD,
        )
        assert process.stdin and process.stdout
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(limits.pdf_seconds):
                    process.stdin.write(data)
                    process.stdin.close()
                    while chunk := await process.stdout.read(2**20):
                        output += chunk
                    await process.wait()
            return bytes(output)
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.stdout.read()  # The wait would last for as long as the pipe is full.
            await process.wait()


def _pdf_notices(limits: Limits) -> dict[Cause, Notice]:
    return {
        "pages": Notice("files.pdf_too_many_pages", most=limits.pdf_pages),
        "too long": Notice("files.pdf_too_long", most=limits.document_chars),
        "password": Notice("files.pdf_locked"),
        "too large": Notice("files.pdf_too_hard"),
        "damage": Notice("files.pdf_damaged"),
    }


def _notices(limits: Limits) -> dict[Cause, Notice]:
    return {
        "too long": Notice("files.too_long", most=limits.document_chars),
        "password": Notice("files.locked"),
        "too large": Notice("files.too_hard"),
        "damage": Notice("files.damaged"),
        "empty": Notice("files.no_text"),
        "pixels": Notice("files.too_many_pixels"),
        "raw": Notice("files.other_picture"),
        "no heic": Notice("files.no_heic"),
    }

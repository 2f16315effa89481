"""The text of a PDF, from a process that is killed if it takes too long."""

import asyncio
import json
import math
import os
import sys
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lastword_shared.decoding import valid_text
from lastword_shared.platform.inbound import Unreadable
from lastword_shared.runtime.fairness import FairSemaphore
from lastword_shared.settings import Limits

AT_ONCE = 2
"""One person gets one of these readers, so the other is free for whoever comes next."""
MEMORY_BYTES = 320 * 2**20
NATIVE_PAGES = 100
"""Anthropic refuses a PDF with more."""
NO_TEXT = (
    "[This PDF holds no text, so it is probably a scan. If you cannot see its pages, say so, and "
    "ask for photos of them or for a copy with recognised text (OCR).]"
)

_PROGRAM = Path(__file__).with_name("pdf_reader.py")
_INHERITED = ("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "LD_LIBRARY_PATH", "HOME")
_PROBLEMS = {
    "pages": "That PDF has too many pages. Please send at most {limits.pdf_pages:,} of them.",
    "characters": "That PDF is too long. Please send at most {limits.document_chars:,} characters.",
    "password": "That PDF is locked with a password. Please send a copy without one.",
    "effort": "That PDF takes too much time or memory to read. Please send only the pages needed.",
    "damage": "I cannot read that PDF, which seems to be damaged. Please save it again as a PDF.",
}


@dataclass(frozen=True, slots=True)
class Extract:
    """What was made of a file that is not text."""

    text: str
    goes_whole: bool = False
    """Whether a provider that takes such files may be given the file itself."""


class PdfReader:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._readers = FairSemaphore(AT_ONCE)

    async def read(self, data: bytes, account: str, person: str) -> Extract:
        """Raises `Unreadable`."""
        async with self._readers.hold(account, person):
            found = await self._run(data)
        if not (pages := found.get("pages")):
            raise Unreadable(_PROBLEMS[found.get("problem", "damage")].format(limits=self._limits))
        numbered = (f"[Page {n}]\n{text or '[No text.]'}" for n, text in enumerate(pages, 1))
        text = valid_text("\n\n".join(numbered)).replace("\0", "") if any(pages) else NO_TEXT
        # Providers refuse an encrypted PDF, even one that opens without a password.
        return Extract(text, len(pages) <= NATIVE_PAGES and not found["is_encrypted"])

    async def _run(self, data: bytes) -> dict[str, Any]:
        limits = self._limits
        seconds = limits.pdf_seconds
        arguments = limits.pdf_pages, limits.document_chars, math.ceil(seconds), MEMORY_BYTES
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", str(_PROGRAM), *map(str, arguments)),
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,  # The library's warnings quote the document.
            env={name: os.environ[name] for name in _INHERITED if name in os.environ},
        )
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    output, _ = await process.communicate(data)
                if process.returncode == 0:
                    return dict(json.loads(output))
            return {"problem": "effort"}
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()

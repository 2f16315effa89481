"""What one run says in the chat: the agent's content, and the bridge's own lines between that."""

import asyncio
import base64
import mimetypes
import os
from urllib.parse import unquote, urlsplit

from lastword_client import AgentTurn, File
from lastword_shared.codec import Json, as_string, dig
from lastword_shared.model.prompts import visible
from lastword_shared.notices import Notice, Wording, spoken_language
from lastword_shared.settings import Limits
from lastword_shared.settings.masking import MASK
from .options import Options

_LIMITS = Limits()
_NAME_CHARACTERS = 200


class _NotSent(Exception):
    """Its argument is the notice that says why."""


class Reply:
    def __init__(self, turn: AgentTurn, options: Options, language: str) -> None:
        self._wording = Wording(spoken_language(language) or "en")
        self.turn, self._directory, self._secrets = turn, options.directory, options.secrets
        self._speaker: object = None
        self._files = 0
        self.has_content = False

    async def say(self, line: Notice) -> None:
        """Adds a paragraph of the bridge's own."""
        await self._text(self._wording.say(line), speaker=object())

    async def fail(self, line: Notice | None, reason: str) -> None:
        """`reason` reaches lastword's log and its doctor, and not the chat."""
        if line:
            await self.say(line)
        await self.turn.end_as("failed", reason)

    def end_paragraph(self) -> None:
        self._speaker = self._speaker and object()

    def note_step(self) -> None:
        """Text that follows a step starts a message, and needs no blank line."""
        self._speaker = None

    async def add(self, block: Json, message: str = "") -> None:
        """Adds a block of the agent's message with that id."""
        address = as_string(block.get("uri"))
        if block.get("type") == "text":
            await self._text(as_string(block.get("text")), speaker=("agent", message))
        elif block.get("type") == "resource_link" and address.startswith(("http:", "https:")):
            await self.say(Notice.verbatim(address))
        else:
            await self.add_file(block)

    async def add_file(self, block: Json) -> None:
        """Sends the block's file, if it has one."""
        source = dig(block, dict, "resource") or block
        address, mime = as_string(source.get("uri")), as_string(source.get("mimeType"))
        unnamed = f"file-{self._files + 1}{mimetypes.guess_extension(mime) or ''}"
        name = unquote(address.rpartition("/")[2])[-_NAME_CHARACTERS:] or unnamed
        shown = as_code(name)
        try:
            if not (data := await self._data(block.get("type"), source, shown)):
                return None
            if len(data) > _LIMITS.file_bytes:
                raise _NotSent(Notice("acp.file_too_large", name=shown, most=_LIMITS.file_bytes))
            if self._files >= _LIMITS.files_per_turn:
                raise _NotSent(
                    Notice("acp.too_many_files", name=shown, most=_LIMITS.files_per_turn)
                )
        except _NotSent as why:
            return await self.say(*why.args)
        self._files += 1
        self.has_content = True
        mime = mime or mimetypes.guess_type(name)[0] or "application/octet-stream"
        for secret in self._secrets:
            data = data.replace(os.fsencode(secret), MASK.encode())
        await self.turn.file(File(name, data, mime))

    async def _text(self, text: str, speaker: object) -> None:
        if text:
            gap = "" if self._speaker in (None, speaker) else "\n\n"
            self._speaker, self.has_content = speaker, self.has_content or not text.isspace()
            await self.turn.text(gap + text)

    async def _data(self, kind: object, source: Json, name: str) -> bytes:
        try:
            if kind == "resource_link":
                return await asyncio.to_thread(self._read, as_string(source.get("uri")), name)
            if kind == "resource" and "text" in source:
                return as_string(source["text"]).encode(errors="replace")
            return base64.b64decode(as_string(source.get("blob") or source.get("data")))
        except (OSError, ValueError, RuntimeError):
            raise _NotSent(Notice("acp.file_unreadable", name=name)) from None

    def _read(self, address: str, name: str) -> bytes:
        parts = urlsplit(address)
        if parts.scheme not in ("file", ""):
            return b""
        path = (self._directory / (unquote(parts.path) if parts.scheme else address)).resolve()
        if not path.is_relative_to(self._directory):
            raise _NotSent(Notice("acp.file_outside", name=name))
        if not path.is_file():
            raise _NotSent(Notice("acp.no_file", name=name))
        with path.open("rb") as file:
            return file.read(_LIMITS.file_bytes + 1)


def as_code(text: str) -> str:
    """A name or a title in which no Markdown takes effect."""
    return "`{}`".format(visible(text).replace("`", "\\u0060"))

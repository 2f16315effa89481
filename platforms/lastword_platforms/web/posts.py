"""What the page posts, and how that is read within the limits."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, TypeVar

from aiohttp import web
from aiohttp.http import HttpProcessingError
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from lastword_shared.errors import InvalidInput, describe_invalid
from lastword_shared.model.messages import File
from lastword_shared.notices import Notice
from lastword_shared.platform.file_types import safe_name
from lastword_shared.runtime.traffic import SMALL_BYTES, body_bytes
from lastword_shared.settings import Limits
from .feed import STALL_SECONDS, Visit

UPLOAD_SECONDS = 300
SMALL_POST_BYTES = 1000
_MOST_MARKS = 100_000
"""A JSON value takes two bytes to send and far more to read, so their number has a limit too."""

_Id = Annotated[str, Field(pattern=r"^[A-Za-z0-9-]{1,64}$")]
"""The page makes it up, and repeats it with each repeat of the post."""


class Refusal(Exception):
    """Posting it again would not help. The page shows the notice."""

    def __init__(self, notice: Notice, status: int = 413) -> None:
        super().__init__(notice)
        self.notice, self.status = notice, status


class _Post(BaseModel):
    model_config = ConfigDict(extra="forbid", val_json_bytes="base64")


class Upload(_Post):
    name: Annotated[str, Field(max_length=255)]
    mime: Annotated[str, Field(max_length=255)] = ""
    data: bytes


class PostedQuestion(_Post):
    id: _Id
    text: str = ""
    files: Annotated[list[Upload], Field(fail_fast=True)] = []

    def checked_files(self, limits: Limits) -> list[File]:
        """Raises unless the whole question is within the limits."""
        if not (self.text.strip() or self.files):
            raise Refusal(Notice("web.empty_message"), 400)
        if len(self.text) > limits.question_chars:
            raise Refusal(Notice("web.too_long", most=limits.question_chars))
        if len(self.files) > limits.files_per_turn:
            raise Refusal(Notice("web.too_many_files", most=limits.files_per_turn))
        files = [File(each.name, each.data, each.mime) for each in self.files]
        if large := next((file for file in files if len(file.data) > limits.file_bytes), None):
            size = Notice("web.bytes", number=limits.file_bytes)
            raise Refusal(Notice("web.file_too_large", name=safe_name(large), size=size))
        return files


class Stop(_Post):
    id: _Id


class PostedChoice(_Post):
    value: Annotated[str, Field(max_length=52)]
    entry: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{0,128}$")] = ""
    """The id of the entry that has the button. A suggested reply's words are read from it."""


P = TypeVar("P", bound=_Post)


@asynccontextmanager
async def posted(
    visit: Visit, kind: type[P], max_bytes: int = SMALL_POST_BYTES
) -> AsyncIterator[P]:
    """Gives what was posted, if its pass has outlasted the upload. Its room lasts for the block."""
    _check_size(visit.request.content_length or 0, max_bytes)
    size = body_bytes(visit.request, max_bytes)
    async with visit.traffic.reserve(visit.owner, size) as on_the_wire:
        async with on_the_wire():
            post = _parse(await _read(visit.request, max_bytes), kind)
        await visit.check()
        yield post


async def _read(request: web.Request, max_bytes: int) -> bytearray:
    body = bytearray()
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            while not request.content.at_eof():
                goal = len(body) + SMALL_BYTES
                async with asyncio.timeout(STALL_SECONDS):
                    while len(body) < goal and (chunk := await request.content.readany()):
                        body += chunk
                _check_size(len(body), max_bytes)
    except (web.RequestPayloadError, HttpProcessingError, OSError, RuntimeError):
        # The last is raised if the browser had left before the read.
        raise web.HTTPRequestTimeout(text="the request did not arrive whole") from None
    return body


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise Refusal(Notice("web.too_large", size=Notice("web.bytes", number=max_bytes)))


def _parse(body: bytearray, kind: type[P]) -> P:
    if sum(map(body.count, b",[{")) > _MOST_MARKS:
        raise Refusal(Notice("web.too_many_marks", most=_MOST_MARKS))
    try:
        return kind.model_validate_json(body)
    except ValidationError as error:
        raise InvalidInput(describe_invalid(error, "the body")) from None

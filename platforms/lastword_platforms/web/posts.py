"""What the page posts, and its limits."""

import asyncio
from typing import Annotated, TypeVar

from aiohttp import web
from aiohttp.http import HttpProcessingError
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from lastword_shared.errors import InvalidInput, LimitExceeded
from lastword_shared.protocol.messages import File
from lastword_shared.settings import Limits
from lastword_shared.store.intake import check_files

UPLOAD_SECONDS = 300
SMALL_POST_BYTES = 1000
_MOST_MARKS = 100_000
"""A JSON value takes two bytes to send and far more to read, so their number has a limit too."""

_Id = Annotated[str, Field(pattern=r"^[A-Za-z0-9-]{1,64}$")]
"""The page makes it up, and repeats it with each repeat of the post."""


class _Post(BaseModel):
    model_config = ConfigDict(extra="forbid", val_json_bytes="base64")


class Upload(_Post):
    name: Annotated[str, Field(max_length=255)]
    mime: Annotated[str, Field(max_length=255)] = ""
    data: bytes


class Question(_Post):
    id: _Id
    text: str = ""
    files: Annotated[list[Upload], Field(fail_fast=True)] = []

    def checked_files(self, limits: Limits) -> list[File]:
        """Raises unless the whole question is within the limits."""
        if not (self.text.strip() or self.files):
            raise InvalidInput("the message is empty")
        if len(self.text) > limits.question_chars:
            raise LimitExceeded(f"a message may have {limits.question_chars:,} characters")
        files = [File(each.name, each.data, each.mime) for each in self.files]
        check_files(files, limits)
        return files


class Stop(_Post):
    id: _Id


class Choice(_Post):
    value: Annotated[str, Field(max_length=52)]


P = TypeVar("P", bound=_Post)


async def read_post(request: web.Request, kind: type[P], max_bytes: int = SMALL_POST_BYTES) -> P:
    too_large = LimitExceeded(f"a request may have {max_bytes:,} bytes")
    if (request.content_length or 0) > max_bytes:
        raise too_large
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            body = await request.clone(client_max_size=max_bytes + 1).read()
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except (web.RequestPayloadError, HttpProcessingError, OSError):
        raise web.HTTPRequestTimeout(text="the request did not arrive whole") from None
    if sum(map(body.count, b",[{")) > _MOST_MARKS:
        raise LimitExceeded(f"a request may have {_MOST_MARKS:,} commas and brackets")
    try:
        return kind.model_validate_json(body)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(str(step)[:40] for step in first["loc"]) or "the body"
        raise InvalidInput(f"{place}: {first['msg']}") from None

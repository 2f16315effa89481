"""Serves the page, checks what it posts, and turns that into messages and presses."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Annotated, TypeVar

from aiohttp import web
from aiohttp.http import HttpProcessingError
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from lastword_shared import clock
from lastword_shared.errors import InvalidInput, LimitExceeded, Unavailable, describe_invalid
from lastword_shared.model.messages import File
from lastword_shared.platform.inbound import Choose, Inbound, Message, Press, RemoteFile
from lastword_shared.platform.source import Inlet, Source
from lastword_shared.runtime.fairness import Busy, EvictingSemaphore
from lastword_shared.runtime.static import StaticFiles
from lastword_shared.runtime.traffic import SMALL_BYTES, Traffic, body_bytes
from lastword_shared.settings import Limits
from lastword_shared.store.intake.questions import check_files
from . import WebSettings
from .entries import file_entry, file_size, question_entry
from .feed import STALL_SECONDS, Feeds, Visit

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


class PostedQuestion(_Post):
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


class PostedChoice(_Post):
    value: Annotated[str, Field(max_length=52)]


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
        raise LimitExceeded(f"a request may have {max_bytes:,} bytes")


def _parse(body: bytearray, kind: type[P]) -> P:
    if sum(map(body.count, b",[{")) > _MOST_MARKS:
        raise LimitExceeded(f"a request may have {_MOST_MARKS:,} commas and brackets")
    try:
        return kind.model_validate_json(body)
    except ValidationError as error:
        raise InvalidInput(describe_invalid(error, "the body")) from None


MOST_REQUESTS_OF_A_CHAT = 8
"""In progress in one process, beside the feeds."""
STORING_SECONDS = 20
"""After this long the page is told to post again, which asks nothing twice."""

# Whatever a file holds, a browser may only save it.
_FILE_HEADERS = {
    "Content-Type": "application/octet-stream",
    "Content-Disposition": "attachment",
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class WebSource(Source):
    def __init__(self, name: str, account: WebSettings) -> None:
        self._name, self._account = name, account

    async def run(self, inlet: Inlet) -> None:
        site = _Site(self._name, self._account, inlet)
        try:
            with inlet.serving_site(site.answer):
                await asyncio.Future()
        finally:
            await site.close()


class _Site:
    def __init__(self, name: str, account: WebSettings, inlet: Inlet) -> None:
        self._name, self._inlet = name, inlet
        self._chats = inlet.hosting.chats
        self._limits = inlet.hosting.settings.limits
        self._page = StaticFiles(files(__package__) / "page", account.origins)
        self._feeds = Feeds(inlet.hosting, lambda visit: {"title": account.title})
        self._places = EvictingSemaphore(MOST_REQUESTS_OF_A_CHAT, depth=1)

    async def answer(self, request: web.Request, path: str, traffic: Traffic) -> web.StreamResponse:
        if request.method in ("GET", "HEAD") and not path.startswith("api/"):
            return self._page.response(request, path)
        try:
            visit = await Visit.admit(request, traffic, self._name, self._inlet)
            if (request.method, path) == ("GET", "api/feed"):
                return await self._feeds.serve(visit)
            async with self._places.take(visit.owner_in_chat), traffic.requests.take(visit.owner):
                return await self._obey(visit, path)
        except InvalidInput as error:
            return web.Response(status=400, text=str(error))
        except LimitExceeded as error:
            return web.Response(status=413, text=str(error))
        except Busy as error:
            return web.Response(status=429, text=str(error))
        except Unavailable:  # Its text may name Redis's address.
            return web.Response(status=503, text="the chat is unavailable for a moment")

    async def close(self) -> None:
        await self._feeds.close()

    async def _obey(self, visit: Visit, path: str) -> web.StreamResponse:
        match visit.request.method, *path.split("/"):
            case "GET", "api", "files", entry:
                return await self._download(visit, entry)
            case "POST", "api", "messages":
                async with posted(visit, PostedQuestion, self._limits.request_bytes) as question:
                    await self._ask(visit, question)
            case "POST", "api", "stop":
                async with posted(visit, Stop) as stop:
                    await self._store(_message(visit, f"stop_{stop.id}", "/stop"))
            case "POST", "api", "presses":
                async with posted(visit, PostedChoice) as choice:
                    return web.json_response({"notice": await self._press(visit, choice)})
            case _:
                raise web.HTTPNotFound
        return web.json_response({})

    async def _ask(self, visit: Visit, question: PostedQuestion) -> None:
        """Every step is safe to repeat. No answer's id has a `_`, so none can be overwritten."""
        chat, person, entry = visit.chat, visit.person, f"q_{question.id}"
        attached = question.checked_files(self._limits)
        await self._chats.check_room(chat)
        if attached:
            await self._add_files(visit, entry, attached)
        on_its_way = question_entry(person, question.text, is_asked=False)
        await self._chats.add(chat, entry, on_its_way, author=person.id, heard_at=visit.began_at)
        message = _message(visit, entry, question.text, attached)
        # The pipeline holds the files until it has stored them, so their room is kept that long.
        await self._store(message, None if attached else STORING_SECONDS)
        if await self._chats.get(chat, entry) == on_its_way:
            asked = question_entry(person, question.text, is_asked=True)
            await self._chats.replace(chat, entry, asked)

    async def _add_files(self, visit: Visit, entry: str, attached: Sequence[File]) -> None:
        """That takes a while, so they are taken back if the pass has ended meanwhile."""
        chat, person = visit.chat, visit.person
        described = [(file_entry(file, person), file.data) for file in attached]
        await self._chats.add_sent_files(chat, entry, described, person.id, visit.began_at)
        try:
            await visit.check()
        except web.HTTPException:
            if not await self._chats.get(chat, entry):  # A repeat takes back nothing.
                for number in range(len(attached)):
                    await self._chats.remove(chat, f"{entry}_{number}")
            raise

    async def _press(self, visit: Visit, choice: PostedChoice) -> str:
        notice = ""

        async def note(text: str) -> None:
            nonlocal notice
            notice = text

        claim = Choose(choice.value)
        await self._store(Press(chat=visit.chat, claim=claim, sender=visit.person, answer=note))
        return notice

    async def _download(self, visit: Visit, entry: str) -> web.StreamResponse:
        is_an_id = entry.isascii() and ":" not in entry
        described = await self._chats.get(visit.chat, entry) if is_an_id else None
        async with visit.traffic.reserve(visit.owner, file_size(described)) as on_the_wire:
            data = await self._chats.load_file(visit.chat, entry) if described else None
            if data is None:
                raise web.HTTPNotFound(text="the file is no longer kept")
            response = web.StreamResponse(headers=_FILE_HEADERS)
            response.content_length = len(data)
            async with visit.streaming(response), on_the_wire():
                await visit.send(response, data)
        return response

    async def _store(self, inbound: Inbound, seconds: float | None = STORING_SECONDS) -> None:
        stored = self._inlet.hand_in(inbound)
        await asyncio.wait([stored], timeout=seconds)
        if not (stored.done() and stored.result()):
            raise Unavailable("it is not stored yet")


def _message(visit: Visit, entry: str, text: str, attached: Sequence[File] = ()) -> Message:
    return Message(
        chat=visit.chat,
        id=entry,
        sender=visit.person,
        sent_at=clock.now(),
        heard_at=visit.began_at,
        text=text,
        files=[_at_hand(file) for file in attached],
    )


def _at_hand(file: File) -> RemoteFile:
    async def fetch(max_bytes: int) -> bytes:
        return file.data

    return RemoteFile(file.name, file.mime or None, len(file.data), fetch, is_in_memory=True)

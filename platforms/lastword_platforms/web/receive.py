"""Serves the page, and turns what it posts into messages and presses."""

import asyncio
import time
from collections.abc import Sequence
from importlib.resources import files

from aiohttp import web

from lastword_platforms.web.entries import file_entry, question_entry
from lastword_platforms.web.feed import Feeds
from lastword_platforms.web.places import Places
from lastword_platforms.web.posts import Choice, Question, Stop, read_post
from lastword_platforms.web.settings import WebSettings
from lastword_shared.errors import InvalidInput, LimitExceeded, Unavailable
from lastword_shared.protocol.messages import File
from lastword_shared.runtime.static import StaticFiles
from lastword_shared.seam.inbound import Choose, Inbound, Message, Press, RemoteFile
from lastword_shared.seam.source import Inlet, Source
from lastword_shared.store.passes import Holder

MOST_REQUESTS, MOST_REQUESTS_OF_A_CHAT = 1000, 8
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
        self._chats, self._passes = inlet.hosting.chats, inlet.hosting.passes
        self._limits = inlet.hosting.settings.limits
        self._page = StaticFiles(files(__package__) / "page", account.origins)
        self._feeds = Feeds(inlet.hosting, account.title)
        self._places = Places(MOST_REQUESTS_OF_A_CHAT, MOST_REQUESTS)

    async def answer(self, request: web.Request, path: str) -> web.StreamResponse:
        if request.method in ("GET", "HEAD") and not path.startswith("api/"):
            return self._page.response(request, path)
        try:
            return await self._answer_holder(request, path)
        except InvalidInput as error:
            return web.Response(status=400, text=str(error))
        except LimitExceeded as error:
            return web.Response(status=413, text=str(error))
        except Unavailable:  # Its text may name Redis's address.
            return web.Response(status=503, text="the chat is unavailable for a moment")

    async def close(self) -> None:
        await self._feeds.close()

    async def _answer_holder(self, request: web.Request, path: str) -> web.StreamResponse:
        """No request names a chat. The pass does, so it can open no other."""
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        holder = await self._passes.holder_of(token)
        if not holder or holder.chat.account != self._name:
            headers = {"WWW-Authenticate": "Bearer"}
            raise web.HTTPUnauthorized(text="the pass is not valid", headers=headers)
        if (request.method, path) == ("GET", "api/feed"):
            return await self._feeds.serve(request, holder, token)
        with self._places.take(holder.chat):
            return await self._obey(request, path, holder)

    async def _obey(self, request: web.Request, path: str, holder: Holder) -> web.Response:
        match request.method, *path.split("/"):
            case "GET", "api", "files", entry:
                return await self._download(holder, entry)
            case "POST", "api", "messages":
                question = await read_post(request, Question, self._limits.request_bytes)
                await self._ask(holder, question)
            case "POST", "api", "stop":
                stop = await read_post(request, Stop)
                await self._store(_message(holder, f"stop_{stop.id}", "/stop"))
            case "POST", "api", "presses":
                notice = await self._press(holder, await read_post(request, Choice))
                return web.json_response({"notice": notice})
            case _:
                raise web.HTTPNotFound
        return web.json_response({})

    async def _ask(self, holder: Holder, question: Question) -> None:
        """Every step is safe to repeat. No answer's id has a `_`, so none can be overwritten."""
        chat, person, entry = holder.chat, holder.person, f"q_{question.id}"
        attached = question.checked_files(self._limits)
        await self._chats.check_room(chat)
        if not await self._inlet.allows(person.id, chat):
            # Their words stay off the page, where others would read them and lose older ones.
            # The pipeline still hears of them, so that it lists them and tells them their id.
            await self._store(_message(holder, entry, question.text))
            raise web.HTTPForbidden(text="you are not on this bot's list of users")
        for number, file in enumerate(attached):
            described = file_entry(file, person)
            await self._chats.add(chat, f"{entry}_{number}", described, file.data, person.id)
        on_its_way = question_entry(person, question.text, is_asked=False)
        await self._chats.add(chat, entry, on_its_way, author=person.id)
        await self._store(_message(holder, entry, question.text, attached))
        if await self._chats.get(chat, entry) == on_its_way:
            asked = question_entry(person, question.text, is_asked=True)
            await self._chats.replace(chat, entry, asked)

    async def _press(self, holder: Holder, choice: Choice) -> str:
        notice = ""

        async def note(text: str) -> None:
            nonlocal notice
            notice = text

        claim = Choose(choice.value)
        await self._store(Press(chat=holder.chat, claim=claim, sender=holder.person, answer=note))
        return notice

    async def _download(self, holder: Holder, entry: str) -> web.Response:
        data = await self._chats.load_file(holder.chat, entry) if entry.isascii() else None
        if data is None:
            raise web.HTTPNotFound(text="the file is no longer kept")
        return web.Response(body=data, headers=_FILE_HEADERS)

    async def _store(self, inbound: Inbound) -> None:
        stored = self._inlet.hand_in(inbound)
        await asyncio.wait([stored], timeout=STORING_SECONDS)
        if not (stored.done() and stored.result()):
            raise Unavailable("it is not stored yet")


def _message(holder: Holder, entry: str, text: str, attached: Sequence[File] = ()) -> Message:
    return Message(
        chat=holder.chat,
        id=entry,
        sender=holder.person,
        sent_at=time.time(),
        text=text,
        files=[_at_hand(file) for file in attached],
    )


def _at_hand(file: File) -> RemoteFile:
    async def fetch(max_bytes: int) -> bytes:
        return file.data

    return RemoteFile(file.name, file.mime or None, len(file.data), fetch)

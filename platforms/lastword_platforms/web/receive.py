"""Serves the page, and turns what it posts into messages and presses."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256

import orjson
from aiohttp import web

from lastword_shared import clock
from lastword_shared.errors import InvalidInput, Unavailable
from lastword_shared.model.messages import File
from lastword_shared.model.offers import Suggested, read_offer
from lastword_shared.notices import Notice
from lastword_shared.platform.inbound import Choose, Inbound, Message, Press, file_in_memory
from lastword_shared.platform.source import Inlet, Source
from lastword_shared.runtime.fairness import Busy, EvictingSemaphore
from lastword_shared.runtime.traffic import Traffic
from lastword_shared.store.files.quota import OverQuota
from . import WebSettings
from .entries import file_entry, file_size, question_entry
from .feed import Feeds, Visit
from .look import Look, browser_language
from .posts import PostedChoice, PostedQuestion, Refusal, Stop, posted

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
        self._look = Look(name, account)
        self._feeds = Feeds(inlet.hosting, lambda visit: self._look.greeting(visit.request))
        self._places = EvictingSemaphore(MOST_REQUESTS_OF_A_CHAT, depth=1)

    async def answer(self, request: web.Request, path: str, traffic: Traffic) -> web.StreamResponse:
        if request.method in ("GET", "HEAD") and not path.startswith("api/"):
            return self._look.response(request, path)
        try:
            visit = await Visit.admit(request, traffic, self._name, self._inlet)
            if (request.method, path) == ("GET", "api/feed"):
                return await self._feeds.serve(visit)
            async with self._places.take(visit.owner_in_chat), traffic.requests.take(visit.owner):
                return await self._obey(visit, path)
        except Refusal as refusal:
            text = self._look.wording(request).say(refusal.notice)
            return web.Response(status=refusal.status, text=text)
        except InvalidInput as error:
            return web.Response(status=400, text=str(error))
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
            case "GET", "api", "logo" if logo := self._look.logo:
                return web.Response(body=logo.data, headers=_FILE_HEADERS)
            case "POST", "api", "messages":
                async with posted(visit, PostedQuestion, self._limits.request_bytes) as question:
                    await self._ask(visit, question)
            case "POST", "api", "stop":
                async with posted(visit, Stop) as stop:
                    message = _message(visit, f"stop_{stop.id}", "/stop")
                    await self._store(replace(message, is_from_button=True))
            case "POST", "api", "presses":
                async with posted(visit, PostedChoice) as choice:
                    return web.json_response(await self._press(visit, choice))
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
        try:
            await self._chats.add_sent_files(chat, entry, described, person.id, visit.began_at)
        except OverQuota as error:
            raise Refusal(Notice("web.no_room", cause=error.notice.params["cause"])) from None
        try:
            await visit.check()
        except web.HTTPException:
            if not await self._chats.get(chat, entry):  # A repeat takes back nothing.
                for number in range(len(attached)):
                    await self._chats.remove(chat, f"{entry}_{number}")
            raise

    async def _press(self, visit: Visit, choice: PostedChoice) -> dict[str, object]:
        """Returns the `notice` for the person, and `is_rated` if a thumb was stored."""
        outcome: dict[str, object] = {"notice": ""}

        async def note(text: str) -> None:
            outcome["notice"] = text

        if isinstance(read_offer(choice.value), Suggested):
            if not (label := await self._label_of(visit, choice)):
                wording = self._look.wording(visit.request)
                return {"notice": wording.say(Notice("web.suggestion_gone"))}
            await self._show_as_question(visit, choice, label)
        press = Press(
            chat=visit.chat,
            claim=Choose(choice.value),
            sender=visit.person,
            language=browser_language(visit.request),
            answer=note,
            on_rated=lambda: outcome.update(is_rated=True),
            heard_at=visit.began_at,
        )
        await self._store(press)
        return outcome

    async def _label_of(self, visit: Visit, choice: PostedChoice) -> str:
        """What the button says in this chat, or empty if it has no such button."""
        entry = orjson.loads(await self._chats.get(visit.chat, choice.entry) or "{}")
        labels = {button["value"]: button["label"] for button in entry.get("buttons", ())}
        return str(labels.get(choice.value, ""))

    async def _show_as_question(self, visit: Visit, choice: PostedChoice, label: str) -> None:
        """A model may have written the label, so it is only shown, and the press does the asking.
        The entry's id tells the page that it is no command, and is the same for a repeat."""
        chat, person = visit.chat, visit.person
        entry = "s_" + sha256(f"{choice.value} {person.id}".encode()).hexdigest()[:24]
        content = question_entry(person, label, is_asked=True)
        await self._chats.check_room(chat)
        await self._chats.add(chat, entry, content, author=person.id, heard_at=visit.began_at)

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
        language=browser_language(visit.request),
        text=text,
        files=[file_in_memory(file) for file in attached],
    )

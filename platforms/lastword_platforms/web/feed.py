"""A visit with a pass, and the server-sent events that show it a chat's entries as they change."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self, cast

import orjson
from aiohttp import web
from aiohttp.http import StreamWriter

from lastword_shared import clock
from lastword_shared.errors import Unavailable
from lastword_shared.model.address import Address, Person
from lastword_shared.platform.hosted import Hosting
from lastword_shared.platform.source import Inlet, unavailable_after
from lastword_shared.runtime.fairness import Busy, EvictingSemaphore, HolderPath
from lastword_shared.runtime.traffic import SMALL_BYTES, Traffic, flush, hang_up, start_stream
from lastword_shared.store.hosted.chats import Changes
from lastword_shared.tasks import cancel, wait_for
from .patches import Encoder

PASS_SECONDS = 1
"""A response checks its pass again once the last check is this old."""
RULES_SECONDS = 5
"""If the rules of access cannot be read in this time, the page is told to try again."""
STALL_SECONDS = 20
"""A browser has this long to send or take each `SMALL_BYTES` of something larger."""


@dataclass
class Visit:
    request: web.Request
    traffic: Traffic
    chat: Address
    person: Person
    began_at: float
    _token: str = field(repr=False)
    _inlet: Inlet
    _checked_at: float = field(default_factory=clock.monotonic)

    @classmethod
    async def admit(
        cls, request: web.Request, traffic: Traffic, account: str, inlet: Inlet
    ) -> Self:
        """Raises 401 or 403. No request names a chat. The pass does, so it can open no other."""
        began_at = clock.now()
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        holder = await inlet.hosting.passes.holder_of(token)
        if not holder or holder.chat.account != account:
            raise _not_valid()
        visit = cls(request, traffic, holder.chat, holder.person, began_at, token, inlet)
        await visit._check_access()
        return visit

    @property
    def owner(self) -> HolderPath:
        return self.chat.account, self.person.id, self._token

    @property
    def owner_in_chat(self) -> HolderPath:
        return self.chat.chat, self.person.id, self._token

    async def check(self) -> None:
        """Raises 401 if the pass has ended, and 403 if its person is no longer allowed."""
        self._checked_at = clock.monotonic()
        if not await self._inlet.hosting.passes.holder_of(self._token):
            raise _not_valid()
        await self._check_access()

    @asynccontextmanager
    async def streaming(self, response: web.StreamResponse) -> AsyncIterator[None]:
        """Starts the response. Whatever then goes wrong just ends it, and the page asks again."""
        try:
            with suppress(ConnectionError):  # The block's first write fails too.
                await start_stream(self.request, response)
            yield
        except (web.HTTPException, Unavailable, Busy, ConnectionError, TimeoutError):
            if response.content_length:  # The browser would wait for the rest.
                hang_up(self.request)
        except asyncio.CancelledError:  # If it was evicted, it is too late for a status.
            hang_up(self.request)
            raise

    async def send(self, response: web.StreamResponse, data: bytes) -> None:
        """Writes for as long as the pass holds and the browser reads."""
        for start in range(0, len(data), SMALL_BYTES):
            await self._check_if_due()
            await self._flush(response, data[start : start + SMALL_BYTES])

    async def send_event(self, response: web.StreamResponse, event: bytes, beside: int = 0) -> None:
        """As `send`. While it waits for the browser, the event counts toward the backlog with the
        bytes that are held `beside` it. Most events leave at once, and are spared that cost."""
        room = partial(self.traffic.backlog.take, self.owner, len(event) + beside)
        if len(event) > SMALL_BYTES:
            async with room():
                return await self.send(response, event)
        await self._check_if_due()
        await cast(StreamWriter, self.request.writer).write(event, drain=False)
        if self.request.transport and self.request.transport.get_write_buffer_size():
            try:
                async with room():
                    await self._flush(response, b"")
            except Busy:  # To end the response would be to wait for the browser.
                hang_up(self.request)
                raise

    async def _flush(self, response: web.StreamResponse, piece: bytes) -> None:
        writing = asyncio.create_task(flush(self.request, response, piece))
        try:
            async with asyncio.timeout(STALL_SECONDS):
                while not (await asyncio.wait([writing], timeout=PASS_SECONDS))[0]:
                    await self.check()
        except BaseException:
            await cancel(writing)
            raise
        writing.result()

    async def _check_if_due(self) -> None:
        if clock.monotonic() - self._checked_at > PASS_SECONDS:
            await self.check()

    async def _check_access(self) -> None:
        async with unavailable_after(RULES_SECONDS):
            is_allowed = await self._inlet.admits(self.person, self.chat)
        if not is_allowed:
            text = f"you are not on this bot's list of users, and your id is {self.person.id}"
            raise web.HTTPForbidden(text=text)


def _not_valid() -> web.HTTPUnauthorized:
    headers = {"WWW-Authenticate": "Bearer"}
    return web.HTTPUnauthorized(text="the pass is not valid", headers=headers)


MOST_FEEDS_OF_A_CHAT = 20
"""In one process."""
IDLE_SECONDS = 5
ANSWERING_SECONDS = 0.4
"""No entry changes when a turn ends, so a feed looks this often while one is open."""
REMEMBERED_BYTES = 32_000_000
"""For the pages that all the resting feeds of a process remember, in order to patch them."""
UNCOUNTED_BYTES = 8000
"""A feed may remember so much unasked, since it costs less than its socket and there are only so
many feeds."""

_remembered = EvictingSemaphore(REMEMBERED_BYTES)
_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-store",
    "X-Accel-Buffering": "no",  # Without it, nginx holds the events back.
}


class Feeds:
    def __init__(self, hosting: Hosting, greeting: Callable[[Visit], dict[str, object]]) -> None:
        """The fields that `greeting` gives are added to each feed's first event."""
        self._hosting, self._own_greeting = hosting, greeting
        self._news = hosting.chats.open_news()
        self._places = EvictingSemaphore(MOST_FEEDS_OF_A_CHAT, depth=1)
        self._is_closed = False

    async def serve(self, visit: Visit) -> web.StreamResponse:
        """It ends with the pass, or when Redis or this process goes. The page then asks again."""
        response = web.StreamResponse(headers=_HEADERS)
        async with (
            self._places.take(visit.owner_in_chat),
            visit.traffic.streams.take(visit.owner),
            visit.streaming(response),
        ):
            await visit.send(response, _event(self._greeting(visit)))
            await self._relay(visit, response)
        return response

    async def close(self) -> None:
        self._is_closed = True
        await self._news.close()

    async def _relay(self, visit: Visit, response: web.StreamResponse) -> None:
        changes, encoder, last_place = Changes(), Encoder(), 0
        with self._news.watching(visit.chat) as bell:
            while not self._is_closed:
                bell.clear()
                changes = await self._hosting.chats.read(visit.chat, changes)
                place = max((entry.place for entry in changes.entries), default=0)
                if place > last_place:  # Nothing that is said after a pass has ended may be shown.
                    await visit.check()
                    last_place = place
                event = _event(encoder.encode(changes))
                changes = replace(changes, entries=(), kept=None)
                await visit.send_event(response, event, beside=encoder.size)
                del event  # An idle feed holds no text.
                if not changes.has_more:
                    pause = ANSWERING_SECONDS if changes.is_answering else IDLE_SECONDS
                    await _rest(visit, encoder, bell, pause)

    def _greeting(self, visit: Visit) -> dict[str, object]:
        settings = self._hosting.settings
        limits = {"question_chars", "file_bytes", "files_per_turn", "request_bytes"}
        return {
            "type": "greeting",
            "person": visit.person,
            "limits": settings.limits.model_dump(include=limits),
            **self._own_greeting(visit),
        }


async def _rest(visit: Visit, encoder: Encoder, bell: asyncio.Event, seconds: float) -> None:
    """Waits for a change. What the encoder remembers is counted, and dropped if room is short."""
    if (size := encoder.size) <= UNCOUNTED_BYTES:
        await wait_for(bell, seconds)
        return
    try:
        async with _remembered.take(visit.owner[:2], size):
            await wait_for(bell, seconds)
    except Busy:
        encoder.forget()


def _event(fields: dict[str, object]) -> bytes:
    return b"data: " + orjson.dumps(fields) + b"\n\n"

"""A chat's entries as server-sent events: first all of them, and then each one that changes."""

import time
from contextlib import suppress

import orjson
from aiohttp import web

from lastword_platforms.web.places import Places
from lastword_shared.errors import Unavailable
from lastword_shared.protocol.address import Address
from lastword_shared.runtime.role import wait_for
from lastword_shared.seam.hosting import Hosting
from lastword_shared.store.hosted import Changes
from lastword_shared.store.passes import Holder

MOST_FEEDS, MOST_FEEDS_OF_A_CHAT = 5000, 20
"""In one process."""
IDLE_SECONDS = 5
ANSWERING_SECONDS = 0.4
"""No entry changes when a turn ends, so a feed looks this often while one is open."""
PASS_SECONDS = 1
"""A feed checks its pass again once the last check is this old."""

_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-store",
    "X-Accel-Buffering": "no",  # Without it, nginx holds the events back.
}


class Feeds:
    def __init__(self, hosting: Hosting, title: str) -> None:
        self._hosting, self._title = hosting, title
        self._news = hosting.chats.open_news()
        self._places = Places(MOST_FEEDS_OF_A_CHAT, MOST_FEEDS)
        self._is_closed = False

    async def serve(self, request: web.Request, holder: Holder, token: str) -> web.StreamResponse:
        """It ends with the pass, or when Redis or this process goes. The page then asks again."""
        response = web.StreamResponse(headers=_HEADERS)
        with self._places.take(holder.chat), suppress(ConnectionError, Unavailable):
            await response.prepare(request)
            await response.write(_event(self._greeting(holder)))
            await self._relay(holder.chat, token, response)
        return response

    async def close(self) -> None:
        self._is_closed = True
        await self._news.close()

    async def _relay(self, chat: Address, token: str, response: web.StreamResponse) -> None:
        changes, checked_at = Changes(), time.monotonic()
        with self._news.watching(chat) as bell:
            while not self._is_closed:
                bell.clear()
                if time.monotonic() - checked_at > PASS_SECONDS:
                    if not await self._hosting.passes.holder_of(token):
                        return
                    checked_at = time.monotonic()
                changes = await self._hosting.chats.read(chat, changes)
                await response.write(_event(_described(changes)))
                if not changes.has_more:
                    pause = ANSWERING_SECONDS if changes.is_answering else IDLE_SECONDS
                    await wait_for(bell, pause)

    def _greeting(self, holder: Holder) -> dict[str, object]:
        settings = self._hosting.settings
        limits = {"question_chars", "file_bytes", "files_per_turn", "request_bytes"}
        return {
            "type": "greeting",
            "title": self._title,
            "person": holder.person,
            "cursor": settings.streaming.cursor,
            "limits": settings.limits.model_dump(include=limits),
        }


def _described(changes: Changes) -> dict[str, object]:
    return {
        "type": "changes",
        "kept": changes.kept,
        "entries": [
            {"id": entry.id, "place": entry.place, **orjson.loads(entry.content)}
            for entry in changes.entries
        ],
        "has_more": changes.has_more,
        "is_answering": changes.is_answering,
    }


def _event(fields: dict[str, object]) -> bytes:
    return b"data: " + orjson.dumps(fields) + b"\n\n"

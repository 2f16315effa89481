"""A chat's entries as server-sent events: first all of them, and then each one that changes."""

from dataclasses import replace

import orjson
from aiohttp import web

from lastword_platforms.web.visit import Visit
from lastword_shared.protocol.people import Person
from lastword_shared.runtime.places import Places
from lastword_shared.runtime.role import wait_for
from lastword_shared.seam.hosting import Hosting
from lastword_shared.store.hosted import Changes

MOST_FEEDS_OF_A_CHAT = 20
"""In one process."""
IDLE_SECONDS = 5
ANSWERING_SECONDS = 0.4
"""No entry changes when a turn ends, so a feed looks this often while one is open."""

_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-store",
    "X-Accel-Buffering": "no",  # Without it, nginx holds the events back.
}


class Feeds:
    def __init__(self, hosting: Hosting, title: str) -> None:
        self._hosting, self._title = hosting, title
        self._news = hosting.chats.open_news()
        self._places = Places(MOST_FEEDS_OF_A_CHAT, depth=1)
        self._is_closed = False

    async def serve(self, visit: Visit) -> web.StreamResponse:
        """It ends with the pass, or when Redis or this process goes. The page then asks again."""
        response = web.StreamResponse(headers=_HEADERS)
        async with (
            self._places.take(visit.owner_in_chat),
            visit.traffic.streams.take(visit.owner),
            visit.streaming(response),
        ):
            await visit.send(response, _event(self._greeting(visit.person)))
            await self._relay(visit, response)
        return response

    async def close(self) -> None:
        self._is_closed = True
        await self._news.close()

    async def _relay(self, visit: Visit, response: web.StreamResponse) -> None:
        changes, last_place = Changes(), 0
        with self._news.watching(visit.chat) as bell:
            while not self._is_closed:
                bell.clear()
                changes = await self._hosting.chats.read(visit.chat, changes)
                place = max((entry.place for entry in changes.entries), default=0)
                if place > last_place:  # Nothing that is said after a pass has ended may be shown.
                    await visit.check()
                    last_place = place
                await _send_changes(visit, response, changes)
                changes = replace(changes, entries=(), kept=None)  # An idle feed holds no text.
                if not changes.has_more:
                    pause = ANSWERING_SECONDS if changes.is_answering else IDLE_SECONDS
                    await wait_for(bell, pause)

    def _greeting(self, person: Person) -> dict[str, object]:
        settings = self._hosting.settings
        limits = {"question_chars", "file_bytes", "files_per_turn", "request_bytes"}
        return {
            "type": "greeting",
            "title": self._title,
            "person": person,
            "cursor": settings.streaming.cursor,
            "limits": settings.limits.model_dump(include=limits),
        }


async def _send_changes(visit: Visit, response: web.StreamResponse, changes: Changes) -> None:
    event = _event(_described(changes))
    # Until the browser has taken it, the text is held both as entries and as the event.
    async with visit.traffic.backlog.take(visit.owner, 2 * len(event)):
        await visit.send(response, event)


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

"""The events of one run, as server-sent events that any number of followers read."""

import asyncio
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from .values import Json

_ENTRY_BYTES = 200
"""Python needs about so much for an entry, beside its frame."""
_READ_BYTES = 65_536


def frame(event: Json) -> bytes:
    return f"data: {json.dumps(event)}\n\n".encode()


class EventLog:
    def __init__(self) -> None:
        self.size = 0
        """The bytes of memory that the events take."""
        self.most_bytes = 0
        self.on_resize: Callable[[int], None] = lambda change: None
        self._has_ended = False
        self._entries: dict[int, tuple[bytes, str]] = {}
        """It has by its place each event's frame, and its id if it is a tool's result."""
        self._after_result: dict[str, int] = {}
        self._first = self._next = 0
        self._followers: set[Follower] = set()
        self._grown, self._taken = asyncio.Event(), asyncio.Event()

    def add(self, event: Json) -> None:
        if self._has_ended:
            return
        data = frame(event)
        result = event["messageId"] if event["type"] == "TOOL_CALL_RESULT" else ""
        self._entries[self._next] = data, result
        self._next += 1
        if result:
            self._after_result[result] = self._next
        self._grown.set()
        self._resize(len(data) + _ENTRY_BYTES)
        self.shrink_to(self.most_bytes)

    def end(self) -> None:
        self._has_ended = True
        self._grown.set()
        self._taken.set()

    async def drain(self) -> None:
        """Waits until a follower has all the events, so that a flood cannot outrun its reader.
        With no follower, the run goes on."""
        await asyncio.sleep(0)
        while self._first_unread() < self._next and not self._has_ended:
            self._taken.clear()
            await self._taken.wait()

    def shrink_to(self, size: int) -> None:
        """Drops the oldest events, but none that the foremost follower has yet to read."""
        while self.size > size and self._first < self._first_unread():
            data, result = self._entries.pop(self._first)
            self._after_result.pop(result, None)
            self._first += 1
            self._resize(-len(data) - _ENTRY_BYTES)
        if not self._entries:  # A dict keeps its table until it is cleared.
            self._entries.clear()
            self._after_result.clear()

    def place_after(self, result: str) -> int | None:
        """Where to read on after the result with this id, or with none from the start. It is None
        if those events are not kept."""
        if result:
            return self._after_result.get(result)
        return None if self._first else 0

    @contextmanager
    def follow(self, place: int) -> Iterator["Follower"]:
        follower = Follower(self, place)
        self._followers.add(follower)
        try:
            yield follower
        finally:
            self._followers.remove(follower)
            self._taken.set()
            self.shrink_to(self.most_bytes)

    def _first_unread(self) -> int:
        return max((follower.place for follower in self._followers), default=self._next)

    def _resize(self, change: int) -> None:
        self.size += change
        self.on_resize(change)


class Follower:
    def __init__(self, log: EventLog, place: int) -> None:
        self._log, self.place = log, place

    async def read(self, seconds: float) -> bytes | None:
        """Returns the next frames, which are empty if none came in time. Returns None after the
        last, or if the next one has been dropped."""
        log, frames = self._log, bytearray()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self.place == log._next and not log._has_ended:
                    log._grown.clear()
                    await log._grown.wait()
        if self.place not in log._entries:
            return b"" if self.place == log._next and not log._has_ended else None
        while self.place < log._next and len(frames) < _READ_BYTES:
            frames += log._entries[self.place][0]
            self.place += 1
        log._taken.set()
        return bytes(frames)

"""Counts the requests that are in progress, so that one chat cannot crowd out the others."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web

from lastword_shared.protocol.address import Address


class Places:
    def __init__(self, for_one_chat: int, in_all: int) -> None:
        self._for_one_chat, self._free = for_one_chat, in_all
        self._taken: Counter[Address] = Counter()

    @contextmanager
    def take(self, chat: Address) -> Iterator[None]:
        if not self._free or self._taken[chat] >= self._for_one_chat:
            raise web.HTTPTooManyRequests(text="too many requests are in progress")
        self._free -= 1
        self._taken[chat] += 1
        try:
            yield
        finally:
            self._free += 1
            self._taken[chat] -= 1
            if not self._taken[chat]:
                del self._taken[chat]

"""One request that came with a pass, for as long as that pass opens its chat."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Self

from aiohttp import web

from lastword_shared.errors import Unavailable
from lastword_shared.protocol.address import Address
from lastword_shared.protocol.people import Person
from lastword_shared.runtime.places import Busy, Owner
from lastword_shared.runtime.role import cancel
from lastword_shared.runtime.traffic import SMALL_BYTES, Traffic, flush, hang_up, start_stream
from lastword_shared.seam.source import Inlet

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
    _checked_at: float = field(default_factory=time.monotonic)

    @classmethod
    async def admit(
        cls, request: web.Request, traffic: Traffic, account: str, inlet: Inlet
    ) -> Self:
        """Raises 401 or 403. No request names a chat. The pass does, so it can open no other."""
        began_at = time.time()
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        holder = await inlet.hosting.passes.holder_of(token)
        if not holder or holder.chat.account != account:
            raise _not_valid()
        visit = cls(request, traffic, holder.chat, holder.person, began_at, token, inlet)
        await visit._check_access()
        return visit

    @property
    def owner(self) -> Owner:
        return self.chat.account, self.person.id, self._token

    @property
    def owner_in_chat(self) -> Owner:
        return self.chat.chat, self.person.id, self._token

    async def check(self) -> None:
        """Raises 401 if the pass has ended, and 403 if its person is no longer allowed."""
        self._checked_at = time.monotonic()
        if not await self._inlet.hosting.passes.holder_of(self._token):
            raise _not_valid()
        await self._check_access()

    @asynccontextmanager
    async def streaming(self, response: web.StreamResponse) -> AsyncIterator[None]:
        """Starts the response. Whatever then goes wrong just ends it, and the page asks again."""
        try:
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
            if time.monotonic() - self._checked_at > PASS_SECONDS:
                await self.check()
            piece = data[start : start + SMALL_BYTES]
            writing = asyncio.create_task(flush(self.request, response, piece))
            try:
                async with asyncio.timeout(STALL_SECONDS):
                    while not (await asyncio.wait([writing], timeout=PASS_SECONDS))[0]:
                        await self.check()
            except BaseException:
                await cancel(writing)
                raise
            writing.result()

    async def _check_access(self) -> None:
        try:
            async with asyncio.timeout(RULES_SECONDS):
                is_allowed = await self._inlet.admits(self.person, self.chat)
        except TimeoutError:
            raise Unavailable("the rules of access cannot be read") from None
        if not is_allowed:
            text = f"you are not on this bot's list of users, and your id is {self.person.id}"
            raise web.HTTPForbidden(text=text)


def _not_valid() -> web.HTTPUnauthorized:
    headers = {"WWW-Authenticate": "Bearer"}
    return web.HTTPUnauthorized(text="the pass is not valid", headers=headers)

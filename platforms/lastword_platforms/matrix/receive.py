"""Follows the homeserver's sync stream, from where the last leader left it.

The stream's token is saved only once all that came before it is stored, so a question that is
sent while ingress is down is read when it returns. Each room is read in a task of its own, so that
a slow one holds up only the saving of the token. Room keys cannot be read twice, so they are stored
before the token is even used.
"""

import asyncio
import logging
from collections.abc import Coroutine
from functools import partial
from typing import Any

import orjson

from lastword_shared import clock
from lastword_shared.codec import dig
from lastword_shared.platform.inbound import FetchFailed, Inbound
from lastword_shared.platform.source import Inlet, Source, insist
from . import MatrixSettings
from .client import CREATE, CallFailed, Homeserver, RoomEvent
from .encryption.reading import Reading
from .joining import Joining, Summons
from .messages import RoomReader
from .room import EVENT_TYPES, Room, RoomBatch

log = logging.getLogger(__name__)

POLL_SECONDS = 25
TIMELINE_EVENTS = 20


class MatrixSource(Source):
    def __init__(self, name: str, account: MatrixSettings) -> None:
        self._name, self._server, self._account = name, Homeserver(account), account

    async def run(self, inlet: Inlet) -> None:
        async def follow() -> None:
            bot = await insist(f"{self._name}: signing in", self._server.user_id)
            reading = await Reading.open(self._server, inlet, self._name, self._account)
            joining = Joining(self._server, inlet, self._name, self._account.wording(), reading)
            with inlet.parsing(partial(self._parse, reading, bot)):
                await _Stream(joining, bot).follow()

        async with self._server.http:
            await inlet.lead(follow)

    async def _parse(self, reading: Reading, bot: str, payload: dict[str, Any]) -> Inbound | None:
        read_again = partial(RoomReader.read_again, reading, bot, payload)
        return await insist(f"{self._name}: reading a stored event", read_again)


class _Stream:
    def __init__(self, joining: Joining, bot: str) -> None:
        self._server, self._inlet, self._account = joining.server, joining.inlet, joining.account
        self._joining, self._bot = joining, bot
        self._cursor_name = f"sync:{bot}"
        self._rooms: dict[str, Room] = {}
        self._tasks = asyncio.TaskGroup()
        self._unstored: set[asyncio.Task[None]] = set()
        self._token = ""
        self._time_name, self._read_until = f"read until:{bot}", 0.0
        """The time of the latest event, for the day when the server refuses the token."""
        self._has_new_token = asyncio.Event()
        self._last_sync_worked = True

    async def follow(self) -> None:
        cursors = await self._inlet.cursors()
        self._token = cursors.get(self._cursor_name, "")
        self._read_until = float(cursors.get(self._time_name, 0))
        async with self._tasks:
            self._tasks.create_task(self._save_tokens())
            for summons in await self._joining.unanswered():
                self._tasks.create_task(self._joining.answer(summons))
            if decryptor := self._joining.reading.decryptor:
                self._tasks.create_task(decryptor.inbox.keep_published())
            while True:
                sync = await insist(f"{self._account}: sync", self._sync)
                if decryptor:
                    await decryptor.inbox.take(sync)
                self._take(sync)

    async def _sync(self) -> dict[str, Any]:
        # A sync may have failed for its size. What a short one leaves out is read as a gap.
        events = TIMELINE_EVENTS if self._token and self._last_sync_worked else 1
        params: dict[str, str | int] = {"filter": _filter(events)}
        if self._token:
            params |= {"since": self._token, "timeout": POLL_SECONDS * 1000}
        self._last_sync_worked = False
        try:
            sync = await self._server.call(
                "GET", "/client/v3/sync", params=params, silence=POLL_SECONDS * 2
            )
        except CallFailed as failure:
            if self._token and failure.is_final and failure.status == 400:
                log.error("%s: the saved sync token is refused, so it goes by time", self._account)
                self._token = ""
            raise
        if not dig(sync, str, "next_batch"):
            raise FetchFailed("the response has no token; check the account's homeserver")
        self._last_sync_worked = True
        return sync

    def _take(self, sync: dict[str, Any]) -> None:
        for room in dig(sync, dict, "rooms", "leave"):
            self._rooms.pop(room, None)
        for room, invitation in dig(sync, dict, "rooms", "invite").items():
            self._take_invitation(room, RoomEvent.listed(invitation, "invite_state", "events"))
        since = self._read_until
        for room, news in dig(sync, dict, "rooms", "join").items():
            events = RoomEvent.listed(news, "timeline", "events")
            has_gap = dig(news, bool, "timeline", "limited")
            if self._token or since:  # The very first sync holds only history.
                end = sync["next_batch"]
                self._take_batch(room, RoomBatch(self._token, end, events, has_gap, since))
            latest = max((event.sent_at for event in events), default=0)
            self._read_until = max(self._read_until, min(latest, clock.now()))
        if sync["next_batch"] != self._token:
            self._token = sync["next_batch"]
            self._has_new_token.set()

    def _take_invitation(self, room: str, state: list[RoomEvent]) -> None:
        # The server puts the invitation itself last, after what the inviter says of the room.
        own = [event for event in state if event.member == self._bot]
        if own and own[-1].membership == "invite":
            create = next((event.content for event in state if event.type == CREATE), {})
            predecessor = dig(create, str, "predecessor", "room_id")
            self._store_before_token(self._summon(Summons(room, own[-1].sender, predecessor)))

    async def _summon(self, summons: Summons) -> None:
        await self._joining.remember(summons)
        self._tasks.create_task(self._joining.answer(summons))

    def _take_batch(self, room: str, batch: RoomBatch) -> None:
        if room not in self._rooms:
            self._rooms[room] = Room(self._joining, self._summon, self._bot, room)
        self._store_before_token(self._rooms[room].take(batch))

    def _store_before_token(self, storing: Coroutine[Any, Any, None]) -> None:
        task = self._tasks.create_task(storing)
        self._unstored.add(task)
        task.add_done_callback(self._unstored.discard)

    async def _save_tokens(self) -> None:
        saved = self._read_until
        while await self._has_new_token.wait():
            self._has_new_token.clear()
            token, read_until = self._token, self._read_until
            await asyncio.gather(*self._unstored)
            if read_until > saved:
                await self._inlet.save_cursor(self._time_name, str(saved := read_until))
            await self._inlet.save_cursor(self._cursor_name, token or None)


def _filter(events: int) -> str:
    nothing = {"not_types": ["*"]}
    room = {
        "timeline": {"types": EVENT_TYPES, "limit": events},
        "state": nothing | {"lazy_load_members": True},
        "ephemeral": nothing,
        "account_data": nothing,
    }
    return orjson.dumps({"room": room, "presence": nothing, "account_data": nothing}).decode()

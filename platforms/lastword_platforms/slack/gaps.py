"""Closes the gaps in what the bot has heard, since Slack drops an event after five minutes.

The leader keeps a cursor that says until when all that was said is stored. Whenever it begins to
hear again, it reads each conversation's history back to that time. A repeat is harmless.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from lastword_shared import clock
from lastword_shared.codec import Json
from lastword_shared.platform.inbound import (
    Addressed,
    Deletion,
    Edit,
    FetchFailed,
    Message,
    message_or_press,
)
from lastword_shared.platform.source import Inlet, insist, until_stored
from lastword_shared.tasks import Backoff, cancel, spawn, wait_for
from .client import Declined, WebApi, next_cursor
from .messages import SlackReader

log = logging.getLogger(__name__)

PAGE_SIZE = 200
BURST, PACE_SECONDS = 15, 3
"""Slack allows each of these methods about 50 calls a minute, for the whole app."""

_SCOPES = {
    "im": "im:read",
    "mpim": "mpim:read",
    "private_channel": "groups:read",
    "public_channel": "channels:read",
}


class History:
    def __init__(self, account: str, api: WebApi) -> None:
        self._account, self._api = account, api
        self._rested_at: dict[str, float] = {}
        """When each method may make a whole burst of calls again."""
        self._explained: set[str] = set()

    async def conversations(self) -> AsyncIterator[Json]:
        """Those that the bot is in, direct ones first. Each kind needs a scope of its own."""
        for kind, scope in _SCOPES.items():
            lack = (
                f"the app lacks the scope {scope}, so after an outage it reads back only the "
                f"conversations of the type {kind} in which someone has asked before"
            )
            query: Json = {"types": kind, "exclude_archived": "true"}
            async for page in self._pages("users.conversations", "channels", lack, **query):
                for conversation in page:
                    yield conversation

    async def between(
        self, channel: str, since: float, until: float, hurry: asyncio.Event
    ) -> AsyncIterator[Json]:
        """A conversation's messages and then each thread's replies, oldest first. Slack may allow
        only one call a minute, so none of them waits for another thread to be read.

        The history has no replies, and shows a new one only on the first message of its thread. So
        the page that reaches back before `since` is searched whole. Once `hurry` is set, its calls
        go at once, and later ones make up for that.
        """
        lack = "the app lacks a :history scope, so it cannot read back all that it missed"
        query: Json = {"channel": channel, "latest": f"{until:.6f}"}
        found = []
        read = partial(self._pages, wanted="messages", lack=lack, hurry=hurry)
        async with aclosing(read("conversations.history", **query)) as pages:
            async for page in pages:
                found += page
                if page and float(page[-1]["ts"]) <= since:
                    break
        # A reply that was also sent to the channel is in both lists, and keeps its thread's order.
        threads: dict[str, list[Json]] = {
            said["ts"]: [] for said in found if _may_have_replies_after(since, said)
        }
        for said in _after(since, found):
            if (root := said.get("thread_ts")) in threads and root != said["ts"]:
                threads[root].append(said)
            else:
                yield said
        for root, replies in threads.items():
            thread: Json = query | {"ts": root, "oldest": f"{since:.6f}"}
            async for page in read("conversations.replies", **thread):
                replies += (said for said in page if said["ts"] != root)
            for said in _after(since, replies):
                yield said

    async def _pages(
        self, method: str, wanted: str, lack: str, hurry: asyncio.Event | None = None, **query: Any
    ) -> AsyncGenerator[list[Json], None]:
        """Waits out a passing fault. What the bot may not read is empty."""
        backoff, cursor = Backoff(f"{self._account}: {method}", longest=60), None
        hurry = hurry or asyncio.Event()
        while True:
            await wait_for(hurry, self._take_turn(method))
            try:
                page = await self._api.fetch(method, "ok", limit=PAGE_SIZE, cursor=cursor, **query)
            except Declined as error:
                if error.reply.error in ("missing_scope", "invalid_types"):
                    self._explain(lack)
                if error.reply.error and not error.reply.may_pass:
                    return
                await backoff.failed("" if error.status == 429 else str(error), error.wait)
                if error.wait:  # The next call is left to a look-up or a question that waits too.
                    await wait_for(hurry, PACE_SECONDS)
            except FetchFailed as error:
                await backoff.failed(str(error))
            else:
                backoff.succeeded()
                yield page.get(wanted) or []
                if not (cursor := next_cursor(page)):
                    return

    def _take_turn(self, method: str) -> float:
        """Counts a call, and returns the seconds until the pace allows it."""
        now = clock.monotonic()
        self._rested_at[method] = max(now, self._rested_at.get(method, 0)) + PACE_SECONDS
        return max(0, self._rested_at[method] - now - BURST * PACE_SECONDS)

    def _explain(self, lack: str) -> None:
        if lack not in self._explained:
            self._explained.add(lack)
            log.warning("%s: %s", self._account, lack)


def _may_have_replies_after(since: float, said: Json) -> bool:
    latest = said.get("latest_reply")
    return float(latest) > since if latest else bool(said.get("reply_count"))


def _after(since: float, messages: list[Json]) -> list[Json]:
    """Each of the later messages once, oldest first."""
    later = {float(said["ts"]): said for said in messages if since < float(said["ts"])}
    return [later[at] for at in sorted(later)]


LOOK_BACK_SECONDS = 86_400
OVERLAP_SECONDS = 30
"""What was said this long before the cursor is read too, as it may have been on its way. A dead
socket takes 15 s to be noticed."""
BRIEF_SECONDS = 5
"""Slack repeats what it could not send in so short a break, as when it renews a socket."""
IDLE_SECONDS, SAVE_SECONDS = 60, 1
"""The cursor is saved at least and at most so often."""
ORDER_SECONDS, TALK_SECONDS = 30, 2
"""A new question waits this long for the gap in its conversation, and mere talk this long. Slack
repeats an event that is not acknowledged in 3 s."""
PROFILE_SECONDS = 2
"""A message that an app posted waits this long to be told from a bot's. Then it is read back."""
CONVERSATIONS = 200
"""This many in which people asked are remembered, for an app that may not list them."""

_BEGAN, _HEARD, _ASKED = "began", "heard", "asked:"

Heard = Message | Edit | Deletion


@dataclass
class _Gap:
    since: float
    heard_until: float
    until: float
    readings: dict[str, asyncio.Task[None]] = field(default_factory=dict)
    hurry: dict[str, asyncio.Event] = field(default_factory=lambda: defaultdict(asyncio.Event))
    """It is set for each conversation in which a new question waits."""


class Gaps:
    def __init__(self, account: str, inlet: Inlet, reader: SlackReader, history: History) -> None:
        self._account, self._inlet, self._reader, self._history = account, inlet, reader, history
        self._began = self._heard_until = 0.0
        self._asked: dict[str, float] = {}
        """When someone last asked in each conversation, to the hour."""
        self._gap: _Gap | None = None
        self._is_hearing, self._has_news = asyncio.Event(), asyncio.Event()
        self._has_gap = False
        self._deaf_since: float | None = None
        self._unstored: set[asyncio.Task[bool]] = set()
        self._latest: dict[str, asyncio.Event] = {}
        """For each conversation with a gap, it is set once its latest message is handed in."""

    @asynccontextmanager
    async def closing(self) -> AsyncIterator[None]:
        """The leader holds this. A bot's first start answers nothing from the past."""
        cursors = await self._inlet.cursors()
        self._has_gap |= _BEGAN in cursors
        await self._resume(cursors, or_begin_at=clock.now())
        self._heard_until = float(cursors.get(_HEARD, self._began))
        self._deaf_since = clock.now()
        try:
            async with asyncio.TaskGroup() as tasks:
                keeping = tasks.create_task(self._keep_cursor())
                yield
                keeping.cancel()
        finally:
            self._is_hearing.clear()
            gap, self._gap = self._gap, None
            await cancel(*(gap.readings.values() if gap else ()))

    async def _resume(self, cursors: dict[str, str], or_begin_at: float) -> None:
        self._began = float(cursors.get(_BEGAN, or_begin_at))
        self._asked = {
            name.removeprefix(_ASKED): float(at)
            for name, at in cursors.items()
            if name.startswith(_ASKED)
        }
        if _BEGAN not in cursors:
            await self._inlet.save_cursor(_BEGAN, str(self._began))

    def began_to_hear(self) -> None:
        if self._deaf_since and clock.now() - self._deaf_since > BRIEF_SECONDS:
            self._has_gap = True
        if self._has_gap and not self._gap:
            self._open_gap()
        self._deaf_since = None
        self._is_hearing.set()
        self._has_news.set()

    def ceased_to_hear(self) -> None:
        self._deaf_since = self._deaf_since or clock.now()
        self._is_hearing.clear()

    def hand_in(self, heard: Heard) -> asyncio.Future[bool]:
        """As `Inlet.hand_in`, but after what the gap holds of the same conversation."""
        channel, handed = message_or_press(heard).chat.chat, asyncio.Event()
        earlier, self._latest[channel] = self._latest.get(channel), handed
        task = spawn(self._unstored, self._store(heard, earlier, handed))
        return asyncio.shield(task)

    async def _store(
        self, heard: Heard, earlier: asyncio.Event | None, handed: asyncio.Event
    ) -> bool:
        message = heard.message if isinstance(heard, Edit) else heard
        channel = message.chat.chat
        is_wanted = isinstance(message, Deletion) or await self._is_from_a_person(message)
        if is_wanted and isinstance(message, Message):
            await self._wait_for_the_gap(message)
        if earlier:
            await earlier.wait()
        stored = self._inlet.hand_in(heard) if is_wanted else None
        handed.set()
        if self._latest.get(channel) is handed:
            del self._latest[channel]
        is_settled = await stored if stored else is_wanted is False
        if not is_settled:
            self._has_gap = True
        elif is_wanted and isinstance(message, Message):
            await self._remember(message)
        self._has_news.set()
        return is_settled

    async def _is_from_a_person(self, message: Message) -> bool | None:
        """None if Slack does not say in time."""
        with suppress(FetchFailed, TimeoutError):
            async with asyncio.timeout(PROFILE_SECONDS):
                return await self._reader.is_from_a_person(message, self._inlet.allows)
        return None

    async def _wait_for_the_gap(self, message: Message) -> None:
        if gap := self._gap:
            channel = message.chat.chat
            if is_for_the_bot := message.addressed is not Addressed.NOT:
                gap.hurry[channel].set()
            seconds = ORDER_SECONDS if is_for_the_bot else TALK_SECONDS
            await asyncio.wait([self._reading(gap, channel)], timeout=seconds)

    async def _remember(self, message: Message) -> None:
        channel = message.chat.chat
        is_news = message.sent_at > self._asked.get(channel, 0) + 3600
        if not (is_news and message.addressed is Addressed.DIRECTLY):
            return
        if await self._inlet.allows(message.sender.id, message.chat):
            self._asked[channel] = message.sent_at
            await self._inlet.save_cursor(_ASKED + channel, str(message.sent_at))
        while len(self._asked) > CONVERSATIONS:
            del self._asked[oldest := min(self._asked, key=self._asked.__getitem__)]
            await self._inlet.save_cursor(_ASKED + oldest, None)

    async def _keep_cursor(self) -> None:
        """Moves the cursor only while the bot hears, and all that came before is stored."""
        while await self._is_hearing.wait():
            self._has_news.clear()
            if self._has_gap and not self._gap:
                self._open_gap()
            if gap := self._gap:
                await self._close(gap)
                self._gap = None
                now = gap.until
            else:
                now = clock.now()
                if self._unstored:
                    await asyncio.wait(self._unstored)
                if self._has_gap or self._gap:
                    await asyncio.sleep(SAVE_SECONDS)
                    continue
            if _BEGAN not in (cursors := await self._inlet.cursors()):  # The account was erased.
                await self._resume(cursors, or_begin_at=self._heard_until)
            self._heard_until = now
            await self._inlet.save_cursor(_HEARD, str(now))
            await asyncio.sleep(SAVE_SECONDS)
            await wait_for(self._has_news, IDLE_SECONDS)

    def _open_gap(self) -> None:
        now, self._has_gap = clock.now(), False
        since = max(self._began, self._heard_until - OVERLAP_SECONDS, now - LOOK_BACK_SECONDS)
        self._gap = _Gap(since, self._heard_until, now)

    async def _close(self, gap: _Gap) -> None:
        """Those in which people asked lately are read first. A stranger's is not read at all."""
        for channel in sorted(self._asked, key=self._asked.__getitem__, reverse=True):
            await self._reading(gap, channel)
        async for conversation in self._history.conversations():
            person = conversation.get("user", "")
            if not conversation.get("is_im") or await self._inlet.allows(person):
                await self._reading(gap, conversation["id"])
        while unread := [task for task in gap.readings.values() if not task.done()]:
            await asyncio.wait(unread)

    def _reading(self, gap: _Gap, channel: str) -> asyncio.Task[None]:
        if channel not in gap.readings:
            gap.readings[channel] = asyncio.create_task(self._read_back(gap, channel))
        return gap.readings[channel]

    async def _read_back(self, gap: _Gap, channel: str) -> None:
        async for said in self._history.between(channel, gap.since, gap.until, gap.hurry[channel]):
            if not (message := self._missed(said | {"channel": channel}, gap)):
                continue
            ask = partial(self._reader.is_from_a_person, message, self._inlet.allows)
            if await insist(f"{self._account}: users.info", ask):
                await until_stored(self._inlet, message, self._inlet.hand_in(message))
                await self._remember(message)

    def _missed(self, said: Json, gap: _Gap) -> Message | None:
        """An edited message is asked as it reads now. Talk from the overlap is left out, since it
        could pass for a follow-up to a question that came after it."""
        match self._reader.read({"event": said | {"type": "message", "edited": None}}):
            case [Message() as message]:
                if message.addressed is Addressed.DIRECTLY or message.sent_at > gap.heard_until:
                    # Its sender may have been erased since it was first heard.
                    return replace(message, heard_at=min(message.heard_at, message.sent_at))
        return None

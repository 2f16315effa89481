"""Reads what was said in the bot's conversations, at a pace that leaves delivery its look-ups."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any

from lastword_platforms.slack.client import Declined, Json, WebApi
from lastword_shared.runtime.role import wait_for
from lastword_shared.seam.backoff import Backoff
from lastword_shared.seam.inbound import FetchFailed

log = logging.getLogger(__name__)

PAGE_SIZE = 200
BURST, CALL_SECONDS = 15, 3
"""Slack allows each of these methods about 50 calls a minute, for the whole app."""
LONGEST_WAIT_SECONDS = 300

_SCOPES = {
    "im": "im:read",
    "mpim": "mpim:read",
    "private_channel": "groups:read",
    "public_channel": "channels:read",
}
_PASSING = (
    "",
    "ratelimited",
    "fatal_error",
    "internal_error",
    "service_unavailable",
    "request_timeout",
    "team_added_to_org",
)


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
    ) -> list[Json]:
        """A conversation's messages and replies, oldest first.

        The history has no replies, and shows a new one only on the first message of its thread. So
        the page that reaches back before `since` is searched whole. Once `hurry` is set, its calls
        go at once, and later ones make up for that.
        """
        lack = "the app lacks a :history scope, so it cannot read back all that it missed"
        query, found = {"channel": channel, "latest": f"{until:.6f}"}, []
        async with aclosing(
            self._pages("conversations.history", "messages", lack, hurry, **query)
        ) as pages:
            async for page in pages:
                found += page
                if page and float(page[-1]["ts"]) <= since:
                    break
        for root in [said["ts"] for said in found if float(said.get("latest_reply", 0)) > since]:
            thread = query | {"ts": root, "oldest": f"{since:.6f}"}
            async for page in self._pages(
                "conversations.replies", "messages", lack, hurry, **thread
            ):
                found += page
        missed = {float(said["ts"]): said for said in found if since < float(said["ts"])}
        return [missed[at] for at in sorted(missed)]

    async def _pages(
        self, method: str, wanted: str, lack: str, hurry: asyncio.Event | None = None, **query: Any
    ) -> AsyncGenerator[list[Json], None]:
        """Waits out a passing fault. What the bot may not read is empty."""
        backoff, cursor = Backoff(f"{self._account}: {method}", longest=60), None
        while True:
            await wait_for(hurry or asyncio.Event(), self._take_turn(method))
            try:
                page = await self._api.fetch(method, "ok", limit=PAGE_SIZE, cursor=cursor, **query)
            except Declined as error:
                if error.reply.error in ("missing_scope", "invalid_types"):
                    self._explain(lack)
                if error.reply.error not in _PASSING:
                    return
                wait = min(error.reply.retry_after, LONGEST_WAIT_SECONDS)
                await backoff.failed("" if error.status == 429 else str(error), wait)
            except FetchFailed as error:
                await backoff.failed(str(error))
            else:
                yield page.get(wanted) or []
                if not (cursor := (page.get("response_metadata") or {}).get("next_cursor")):
                    return

    def _take_turn(self, method: str) -> float:
        """Counts a call, and returns the seconds until the pace allows it."""
        now = time.monotonic()
        rested_at = self._rested_at[method] = (
            max(now, self._rested_at.get(method, 0)) + CALL_SECONDS
        )
        return max(0, rested_at - now - BURST * CALL_SECONDS)

    def _explain(self, lack: str) -> None:
        if lack not in self._explained:
            self._explained.add(lack)
            log.warning("%s: %s", self._account, lack)

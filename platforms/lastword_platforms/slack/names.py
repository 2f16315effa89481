"""The names of people and channels, which Slack's events give only as ids."""

import asyncio
import logging
import time
from collections.abc import Iterable
from contextlib import suppress

from lastword_platforms.slack.client import Declined, WebApi
from lastword_shared.seam.inbound import FetchFailed

log = logging.getLogger(__name__)

KEEP_SECONDS = 3600
LOOKUP_SECONDS = 1
"""A question waits no longer than this for its names."""
MOST_LOOKUPS = 25


class Names:
    """A name needs a scope that the app may lack, so a missing one is never an error."""

    def __init__(self, account: str, api: WebApi) -> None:
        self._account, self._api = account, api
        self._known: dict[str, str] = {}
        self._forget_at = 0.0

    async def of(self, ids: Iterable[str]) -> dict[str, str]:
        """The earlier ids are looked up first. One that has no name gets an empty one."""
        if time.monotonic() > self._forget_at:  # people and channels are renamed
            self._known, self._forget_at = {}, time.monotonic() + KEEP_SECONDS
        wanted = [each for each in dict.fromkeys(ids) if each]
        missing = [each for each in wanted if each not in self._known]
        with suppress(TimeoutError):
            async with asyncio.timeout(LOOKUP_SECONDS):
                await asyncio.gather(*map(self._learn, missing[:MOST_LOOKUPS]))
        return {each: self._known.get(each, "") for each in wanted}

    def known(self, subject: str) -> str:
        """The name from an earlier look-up, or an empty one."""
        return self._known.get(subject, "")

    async def _learn(self, subject: str) -> None:
        try:
            self._known[subject] = await self._ask(subject)
        except FetchFailed as error:
            log.debug("%s: no name for %s: %s", self._account, subject, error)
            if isinstance(error, Declined) and error.status == 200:  # asking again would not help
                self._known[subject] = ""

    async def _ask(self, subject: str) -> str:
        if subject.startswith(("U", "W")):
            user = (await self._api.fetch("users.info", "user", user=subject))["user"]
            return (user.get("profile") or {}).get("display_name") or user.get("real_name") or ""
        reply = await self._api.fetch("conversations.info", "channel", channel=subject)
        return reply["channel"].get("name") or ""

"""Patience with the errors of Slack's Web API."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from slack_sdk.web.async_slack_response import AsyncSlackResponse

from lastword_platforms.slack.client import NETWORK_ERRORS, reply_to

log = logging.getLogger(__name__)

FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 8
LONGEST_WAIT_SECONDS = 300


async def insist(
    name: str, call: Callable[[], Awaitable[AsyncSlackResponse]], field: str, setting: str
) -> str:
    """Repeats a call until its reply has `field`, and logs each kind of trouble once.

    `setting` names the token that the call depends on.
    """
    told: set[str] = set()
    pause = FIRST_PAUSE_SECONDS
    while True:
        asked_wait = 0
        try:
            reply = await reply_to(call())
        except NETWORK_ERRORS:
            trouble = "Slack cannot be reached; if this lasts, check the network and api_url"
        else:
            if reply.ok and isinstance(value := reply.fields.get(field), str):
                return value
            if reply.retry_after.isdecimal():
                asked_wait = min(int(reply.retry_after), LONGEST_WAIT_SECONDS)
            if reply.status == 429:
                trouble = "Slack asks for a pause"
            elif reply.error:
                trouble = f"Slack says {reply.error}; if this lasts, check {setting}"
            else:
                trouble = f"the server answers HTTP {reply.status}; if this lasts, check api_url"
        if trouble not in told:
            told.add(trouble)
            log.error("%s: %s", name, trouble)
        await asyncio.sleep(max(pause, asked_wait))
        pause = min(pause * 2, LONGEST_PAUSE_SECONDS)

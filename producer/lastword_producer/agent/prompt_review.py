"""Brings the prompts that wait up to date with this process's rules, which ingress cannot know."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress

from lastword_producer.agent.approval_check import ApprovalCheck
from lastword_shared.errors import NotFound, Unavailable
from lastword_shared.store import Store
from lastword_shared.store.link import Link
from lastword_shared.store.prompts import WITHDRAWN, Asked

log = logging.getLogger(__name__)

FIRST_PAUSE_SECONDS = 5
LONGEST_PAUSE_SECONDS = 3600


async def keep_reviewing(store: Store, checks: Mapping[str, ApprovalCheck], link: Link) -> None:
    """Reviews a shard's prompts at once, and then after pauses that double.

    During a rollout, older workers still ask by the old rules. A new one looks more often than
    they do, so its rules prevail.
    """
    pause = FIRST_PAUSE_SECONDS
    while True:
        try:
            async for asked in store.prompts.all_open(link):
                if asked.agent is not None and (check := checks.get(asked.agent)):
                    await _review(store, check, asked)
        except Unavailable:
            pause = FIRST_PAUSE_SECONDS
        except Exception:
            log.exception("could not review the open prompts")
        await asyncio.sleep(pause)
        pause = min(2 * pause, LONGEST_PAUSE_SECONDS)


async def _review(store: Store, check: ApprovalCheck, asked: Asked) -> None:
    """A prompt that is now to be shown elsewhere is withdrawn, and its agent then asks anew."""
    old, new = asked.prompt, await check.as_ruled(asked.prompt, asked.chat, asked.asker)
    if (new.ask_in, new.is_for_the_operator) != (old.ask_in, old.is_for_the_operator):
        with suppress(NotFound):
            await store.prompts.decide(old.id, WITHDRAWN)
    elif new != old:
        await store.prompts.reassign(asked, new)

"""Whether someone whose question has waited may still ask."""

import asyncio
import time
from functools import partial

from lastword_shared.protocol.address import Address
from lastword_shared.protocol.turn import TurnRecord
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.home import unless_away
from lastword_shared.store.outage import patiently

_STARTED_AT = time.monotonic()


async def was_removed(store: Store, settings: Settings, turn: TurnRecord) -> bool:
    """A deny wins, and an allow makes up for a place in `allowed_users`."""
    if not turn.sender:
        return False
    chat = Address.parse(turn.chat)
    rules, is_off_the_list = await patiently(
        lambda: asyncio.gather(
            store.access.rules_for(chat.account, turn.sender, chat),
            _is_off_the_list(store, settings, turn, chat),
        )
    )
    return "deny" in rules.values() or (is_off_the_list and not rules)


async def _is_off_the_list(
    store: Store, settings: Settings, turn: TurnRecord, chat: Address
) -> bool:
    """Only a list that is newer than the question counts, since the question passed the one before.

    Ingress announces its list when it starts. This process may have started sooner, so its own
    list counts too, if it was given one.
    """
    name = chat.account
    users = getattr(settings.all_accounts().get(name), "allowed_users", ())
    has_waited = turn.attempts[-1][0] - turn.accepted_at
    if users and time.monotonic() - _STARTED_AT < has_waited and not {"*", turn.sender} & {*users}:
        return True
    has_removed = partial(store.sources.has_removed, name, turn.sender, turn.accepted_at)
    return bool(await unless_away(store.shards, chat, has_removed, store.shards.of_account(name)))


async def look_up_agent(store: Store, settings: Settings, turn: TurnRecord) -> None:
    """A program that asks on an account that was added at run time does not know its agent."""
    chat = Address.parse(turn.chat)
    if settings.agents and not turn.agent and chat.account not in settings.all_accounts():
        read = partial(store.accounts.get, chat.account)
        if record := await patiently(lambda: unless_away(store.shards, chat, read)):
            store.routing.accounts[chat.account] = record.agent

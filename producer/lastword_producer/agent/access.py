"""Whether a question that has waited may still be answered, and by which agent.

These facts may lie in another shard. While that is away, `FactAway` is raised and the job waits.
"""

import asyncio
from functools import partial

from lastword_shared import clock
from lastword_shared.model.address import API, TERMINAL, Address
from lastword_shared.model.turn import TurnRecord
from lastword_shared.redis.outage import retry_redis
from lastword_shared.redis.shards import FactAway, require
from lastword_shared.settings import Settings
from lastword_shared.store import Store
from lastword_shared.store.people.accounts import Identity

ROLLOUT_SECONDS = 30
"""A question waits this long for some role to announce an account that none has had."""

_STARTED_AT = clock.monotonic()


async def was_removed(store: Store, settings: Settings, turn: TurnRecord) -> bool:
    """A deny wins, and an allow makes up for a place in `allowed_users`."""
    if not turn.request.sender:
        return False
    chat = Address.parse(turn.chat)
    rules, is_off_the_list = await retry_redis(
        lambda: asyncio.gather(
            store.access.rules_for(chat.account, turn.request.sender, chat),
            _is_off_the_list(store, settings, turn, chat),
        ),
        unless=FactAway,
    )
    return "deny" in rules.values() or (is_off_the_list and not rules)


async def resolve_account(store: Store, settings: Settings, turn: TurnRecord) -> bool:
    """Tells the routing the agent of an account that this process's settings lack.

    Returns False if no agent may answer: the account was removed and has drained, or nothing says
    which of several agents is its own.
    """
    chat = Address.parse(turn.chat)
    if chat.account in (API, TERMINAL, *settings.all_accounts()):
        return True
    identify = partial(require, store.shards, chat, partial(_identify, store, chat.account))
    try:
        identity = await retry_redis(identify, unless=FactAway)
    except FactAway:
        if turn.request.sender:  # Ingress has chosen its agent, and `was_removed` waits if it must.
            return True
        raise
    if identity:
        if identity.origin != "removed":
            store.routing.accounts[chat.account] = identity.agent
        return identity.origin != "removed"
    is_routed = turn.request.sender or turn.request.agent or store.routing.bound_to(chat)
    if is_routed or not settings.agents:
        return True
    if turn.progress.attempts[-1][0] - turn.accepted_at < ROLLOUT_SECONDS:
        raise FactAway(f"no role has announced the account {chat.account}")
    return False


async def _identify(store: Store, account: str) -> Identity | None:
    """A removed account counts as present for as long as its turns are still delivered."""
    identity = await store.identities.get(account)
    if identity and identity.origin == "removed":
        record, _ = await store.accounts.get_removed(account)
        return record.identity if record else identity
    return identity


async def _is_off_the_list(
    store: Store, settings: Settings, turn: TurnRecord, chat: Address
) -> bool:
    """Only a list that is newer than the question counts, since the question passed the one before.

    Ingress announces its list when it starts. This process may have started sooner, so its own
    list counts too, if it was given one. A scheduled question has passed no list, so any counts.
    """
    users = getattr(settings.all_accounts().get(chat.account), "allowed_users", ())
    has_waited = turn.progress.attempts[-1][0] - turn.accepted_at
    is_newer = clock.monotonic() - _STARTED_AT < has_waited
    if users and is_newer and not {"*", turn.request.sender} & {*users}:
        return True
    passed_at = turn.accepted_at if turn.scheduled_for is None else 0
    return await store.access.is_off_the_list(chat, turn.request.sender, passed_at)

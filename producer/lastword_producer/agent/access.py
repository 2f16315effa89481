"""Whether a question that has waited may still be answered, by which agent and on which terms.

These facts may lie in another shard. While that is away, `FactAway` is raised and the job waits.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from pydantic import ValidationError

from lastword_shared import clock
from lastword_shared.errors import InvalidInput, SettingsError, Unavailable
from lastword_shared.model.address import API, TERMINAL, Address
from lastword_shared.model.turn import TurnRecord
from lastword_shared.redis.outage import retry_redis
from lastword_shared.redis.shards import FactAway, require, unless_away
from lastword_shared.runtime.registry import Given
from lastword_shared.settings import Settings
from lastword_shared.settings.terms import NO_TERMS, Terms, is_own_agent
from lastword_shared.settings.voice import PLAIN_VOICE, Voice
from lastword_shared.store import Store
from lastword_shared.store.people.access import is_listed
from lastword_shared.store.people.accounts import AccountRecord, Identity

ROLLOUT_SECONDS = 30
"""A question waits this long for some role to announce an account that none has had."""
_STARTED_AT = clock.monotonic()


async def has_lost_access(store: Store, settings: Settings, turn: TurnRecord) -> bool:
    """Whether the sender may no longer ask. A deny wins, and an allow stands for being listed."""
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


@dataclass(frozen=True, slots=True)
class ResolvedAccount:
    agent: str
    """It answers a turn that has not begun."""
    terms: Terms = NO_TERMS
    voice: Voice = PLAIN_VOICE


async def resolve_account(
    store: Store, settings: Settings, turn: TurnRecord
) -> ResolvedAccount | None:
    """Finds the agent and the terms of the turn's account, as they are now.

    Returns None if no agent may answer: the account was removed and has drained, or nothing says
    which of several agents is its own.
    """
    chat, routing, chosen = Address.parse(turn.chat), store.routing, turn.request.agent
    known_as = await retry_redis(partial(store.moves.name_in_settings, chat))
    # Whoever accepted the question may not have known the chat's agent.
    if account := settings.all_accounts().get(chat.account):
        return ResolvedAccount(chosen or routing.agent_for(known_as), account.terms, account)
    if chat.account in (API, TERMINAL):
        return ResolvedAccount(chosen or routing.agent_for(known_as))
    identify = partial(require, store.shards, chat, partial(store.identities.get, chat.account))
    try:
        identity = await retry_redis(identify, unless=FactAway)
    except FactAway:
        # Ingress has chosen a person's agent, which is all that an account without terms needs.
        needs_home = partial(store.access.needs_home, chat.account, chat)
        if not turn.request.sender or await retry_redis(needs_home):
            raise
        return ResolvedAccount(chosen or routing.agent_for(known_as))
    if identity is None:
        if turn.request.sender or chosen or routing.bound_to(known_as) or not settings.agents:
            return ResolvedAccount(chosen or routing.agent_for(known_as))
        if turn.progress.attempts[-1][0] - turn.accepted_at < ROLLOUT_SECONDS:
            raise FactAway(f"no role has announced the account {chat.account}")
        return None
    (identity, terms), voice = await asyncio.gather(
        retry_redis(partial(_read, store, settings, chat, identity), unless=FactAway),
        _voice_of(store, settings, chat, identity),
    )
    if identity.origin == "removed":
        return None
    # An added account may have changed since. But an agent that this worker lacks is waited for.
    if identity.origin == "run time" and (is_own_agent(chosen) or chosen in settings.agents):
        chosen = ""
    agent = chosen or routing.bound_to(known_as) or identity.agent or routing.default
    return ResolvedAccount(agent, terms, voice)


async def terms_of(store: Store, settings: Settings, chat: Address) -> Terms:
    """The terms of a chat's account as they are now. It raises `FactAway` if they cannot be had."""
    if configured := settings.all_accounts().get(chat.account):
        return configured.terms
    identify = partial(require, store.shards, chat, partial(store.identities.get, chat.account))
    identity = None if chat.account in (API, TERMINAL) else await identify()
    return (await _read(store, settings, chat, identity))[1] if identity else NO_TERMS


async def _read(
    store: Store, settings: Settings, chat: Address, identity: Identity
) -> tuple[Identity, Terms]:
    """Reads an account's terms. A removed one counts as present while its turns are delivered."""
    name, accounts = chat.account, store.accounts

    async def fetch() -> AccountRecord | None:
        return await accounts.get(name) or (await accounts.get_removed(name))[0]

    if not (identity.has_terms or identity.origin == "removed"):
        return identity, NO_TERMS
    if identity.origin == "settings":
        raise FactAway(f"the account {name} has terms, and is not in this worker's settings")
    if not (record := await require(store.shards, chat, fetch)):
        if identity.origin != "removed":
            raise FactAway(f"the record of the account {name} is missing")
        return identity, NO_TERMS
    if not record.has_terms:
        return record.identity, NO_TERMS
    try:
        return record.identity, Given.unsealed(settings, name, record).read_terms(settings, name)
    except (InvalidInput, SettingsError) as error:
        raise FactAway(f"this worker cannot read the account {name}: {error}") from None


async def _voice_of(store: Store, settings: Settings, chat: Address, identity: Identity) -> Voice:
    """The voice of an account that was added at run time. No answer waits for it."""
    if identity.origin != "run time" or not settings.secret_key:
        return PLAIN_VOICE
    with suppress(Unavailable, InvalidInput, SettingsError, ValidationError):
        fetch = partial(store.accounts.get, chat.account)
        if record := await unless_away(store.shards, chat, fetch):
            given = Given.unsealed(settings, chat.account, record).settings
            return Voice.model_validate({n: v for n, v in given.items() if n in Voice.model_fields})
    return PLAIN_VOICE


async def _is_off_the_list(
    store: Store, settings: Settings, turn: TurnRecord, chat: Address
) -> bool:
    """Whether a list of users that is newer than the question lacks its sender.

    Ingress announces its list when it starts. This process may have started sooner, so its own
    list counts too, if it was given one. A scheduled question has passed no list, so any counts.
    """
    users = getattr(settings.all_accounts().get(chat.account), "allowed_users", ())
    has_waited = turn.progress.attempts[-1][0] - turn.accepted_at
    is_newer = clock.monotonic() - _STARTED_AT < has_waited
    if users and is_newer and not is_listed(turn.request.sender, users):
        return True
    passed_at = turn.accepted_at if turn.scheduled_for is None else 0
    return await store.access.is_off_the_list(chat, turn.request.sender, passed_at)

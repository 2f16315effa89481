"""What a narrow token may do to an account: add to the operator's terms, and shed none of them.

No refusal here names another account, or an agent that the token was not given.
"""

import asyncio
from contextlib import suppress
from urllib.parse import urlsplit

from lastword_shared.errors import InvalidInput
from lastword_shared.runtime.registry import Registry
from lastword_shared.settings.accounts import Account
from lastword_shared.settings.guard import Guard
from lastword_shared.settings.terms import Caps, OwnAgent, Terms
from lastword_shared.store.fleet.announcements import Retention
from .callers import Forbidden

LOOKUP_SECONDS = 5
RESTRICTED = "the operator has set terms for the account {}, so only the operator can {}"


async def check_setting(registry: Registry, account: Account, guard: Guard) -> None:
    """Raises unless a narrow token may set this account. It connects to nothing."""
    operator = account.terms.operator
    if account.platform not in registry.catalog.guarded:
        raise Forbidden(f"platform: only the operator can add an account on {account.platform}")
    if isinstance(account.agent, str) and account.agent not in ("", operator.agent):
        raise Forbidden(
            "agent: only the operator can choose an agent by name; leave it out, or give an "
            'object such as {"system_prompt": "..."}'
        )
    if account.tools_from not in (None, operator.tools_from):
        raise Forbidden("tools_from: only the operator can set it")
    for key in account.metadata.keys() & operator.metadata.keys():
        if account.metadata[key] != operator.metadata[key]:
            raise Forbidden(f"metadata.{key[:40]}: the operator has set it, so leave it out")
    for name, most in Terms(operator).caps(await _fleet_caps(registry)):
        if most and (getattr(account.limits, name) or 0) > most:
            raise Forbidden(f"limits.{name}: only the operator can raise it above {most:,}")
    own = account.agent.servers if isinstance(account.agent, OwnAgent) else {}
    with suppress(TimeoutError):  # The guard sees each connection anyway.
        async with asyncio.timeout(LOOKUP_SECONDS):
            for setting, url in (account.servers | own).items():
                await _check_server(setting, url, guard)


async def check_unrestricted(registry: Registry, name: str, action: str) -> None:
    """Raises if the operator has set terms, which the action would free the account of."""
    identity = await registry.store.identities.get(name)
    if identity and identity.is_restricted:
        raise Forbidden(RESTRICTED.format(name, action))


async def check_erasing(registry: Registry, name: str) -> None:
    await check_unrestricted(registry, name, "erase it")
    if await _fleet_caps(registry) != Caps():
        raise Forbidden("only the operator can erase an account, since that resets its daily caps")


async def _fleet_caps(registry: Registry) -> Caps:
    return (await Retention(registry.store.shards, registry.settings).of_usage()).caps


async def _check_server(setting: str, url: str, guard: Guard) -> None:
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    if await guard.refuses(parts.hostname or "", port):
        raise InvalidInput(
            f"{setting}: is a private address, which this token can use only if the operator "
            "lists it in private_addresses"
        )

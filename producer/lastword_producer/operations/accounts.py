"""Lists, adds, changes and removes the accounts of a running fleet."""

import asyncio
import logging
from dataclasses import replace

import orjson

from lastword_producer.operations.people import Report
from lastword_shared.errors import (
    Conflict,
    InvalidInput,
    LimitExceeded,
    NotFound,
    SettingsError,
    Unreachable,
)
from lastword_shared.platform.adapter import BadCredentials, Done, Permanent, Throttled, Unsupported
from lastword_shared.platform.catalog import Catalog
from lastword_shared.runtime.names import clear_name
from lastword_shared.runtime.registry import (
    SETTINGS_BYTES,
    Registry,
    check_name,
    read_account,
    require_key,
    seal,
    unseal,
)
from lastword_shared.settings import secrets_of
from lastword_shared.settings.accounts import Account
from lastword_shared.settings.masking import Scrubber
from lastword_shared.store.fleet.announcements import identify_bot
from lastword_shared.store.people.accounts import DRAIN_SECONDS, AccountRecord

log = logging.getLogger(__name__)

CHECK_SECONDS = 15


async def list_accounts(registry: Registry) -> Report:
    await registry.refresh()
    names = sorted((await registry.store.accounts.revisions()).keys() - registry.configured.keys())
    added = await registry.store.accounts.get_all(names)

    def described(name: str, account: Account | AccountRecord, origin: str) -> Report:
        is_readable = name in registry.accounts and name not in registry.unreadable
        facts = {"platform": account.platform, "agent": account.agent, "origin": origin}
        return {"name": name, **facts, "is_readable": is_readable}

    return {
        "accounts": [
            *(described(name, each, "settings") for name, each in registry.configured.items()),
            *(described(name, each, "run time") for name, each in added.items()),
        ]
    }


async def put_account(registry: Registry, name: str, given: object) -> Report:
    """Nothing is stored unless the platform takes the credentials, or has no way to try them."""
    _check_changeable(registry, name)
    account = read_account(registry.catalog, name, given)
    if not account.is_enabled:
        raise InvalidInput('the account is not enabled: add "enabled": true, or remove it')
    text = _as_json(given)
    try:
        registry.settings.check_agent(account.agent, "agent")
        registry.catalog.source_of(account)
    except SettingsError as error:
        raise InvalidInput(str(error)) from None
    is_checked = await _try_credentials(registry.catalog, account)
    if (bot := await identify_bot(account, registry.catalog)) is None:
        raise Unreachable("the platform did not say which bot this is: try again")
    await registry.refresh()
    if bot and (twin := await _find_twin(registry, name, account, bot)):
        raise Conflict(f"this bot is the account {twin} already, and would answer twice")

    store, before = registry.store, registry.accounts.get(name)
    sealed = seal(registry.settings, name, text)
    record = AccountRecord(account.platform, account.agent, sealed, bot)
    await clear_name(store, name, record.identity)
    is_new = await store.accounts.put(name, record)
    if before and secrets_of(before) != secrets_of(account):
        await store.sources.unpark(name)
    await registry.refresh()
    log.info("the account %s was %s", name, "added" if is_new else "changed")
    unchecked = "" if is_checked else " Its platform has no way to try the credentials."
    return {
        "name": name,
        "platform": account.platform,
        "is_new": is_new,
        "is_checked": is_checked,
        "summary": f"{'Added' if is_new else 'Changed'} {name}.{unchecked}",
    }


async def remove_account(registry: Registry, name: str) -> Report:
    _check_changeable(registry, name)
    if not await registry.store.accounts.remove(name):
        raise NotFound(f"there is no account named {name}")
    await registry.store.sources.forget_cursors(name)
    await registry.refresh()
    log.info("the account %s was removed", name)
    summary = (
        f"Removed {name}. The turns that it has accepted are delivered for {DRAIN_SECONDS} s more, "
        "and any that are left then become dead letters. Its chats stay until they expire, or "
        f"until you run `lastword accounts erase {name}`."
    )
    return {"name": name, "drain_seconds": DRAIN_SECONDS, "summary": summary}


async def reseal_accounts(registry: Registry) -> Report:
    """Seals every account with the main key, so that the spare one can go."""
    settings, accounts = registry.settings, registry.store.accounts
    require_key(settings)
    resealed, unreadable = 0, []
    for name, record in (await accounts.get_all(list(await accounts.revisions()))).items():
        try:
            sealed = seal(settings, name, unseal(settings, name, record.sealed))
        except SettingsError:
            unreadable.append(name)
        else:
            resealed += await accounts.swap(name, record, replace(record, sealed=sealed))
    left = f" Neither key opens {', '.join(unreadable)}." if unreadable else ""
    summary = f"Sealed {resealed} of the accounts with the main key.{left}"
    return {"resealed": resealed, "unreadable": unreadable, "summary": summary}


def _check_changeable(registry: Registry, name: str) -> None:
    require_key(registry.settings)
    check_name(name)
    if name in registry.configured:
        raise Conflict(f"the account {name} is in the settings, so it can be changed only there")


def _as_json(given: object) -> str:
    try:
        text = orjson.dumps(given)
    except orjson.JSONEncodeError:
        raise InvalidInput("the settings hold a value that JSON cannot") from None
    if len(text) > SETTINGS_BYTES:
        raise LimitExceeded(f"an account's settings may have {SETTINGS_BYTES:,} bytes")
    return text.decode()


async def _find_twin(registry: Registry, name: str, account: Account, bot: str) -> str | None:
    """Returns the name of another account that is the same bot."""
    for other, known in list(registry.accounts.items()):
        if other == name or (known.platform, known.server) != (account.platform, account.server):
            continue
        if other in registry.configured:
            if bot == await identify_bot(known, registry.catalog):
                return other
        elif bot == registry.bots.get(other):
            return other
    return None


async def _try_credentials(catalog: Catalog, account: Account) -> bool:
    """Returns whether there was a way to."""
    try:
        adapter = catalog.open_adapter(account)
    except SettingsError as error:
        raise InvalidInput(str(error)) from None
    try:
        async with asyncio.timeout(CHECK_SECONDS):
            outcome = await adapter.check()
    except TimeoutError:
        raise Unreachable(f"the platform did not answer within {CHECK_SECONDS} s") from None
    finally:
        await adapter.close()
    reason = Scrubber(secrets_of(account))(getattr(outcome, "reason", "an unexpected answer"))
    match outcome:
        case Done() | Unsupported():
            return isinstance(outcome, Done)
        case BadCredentials() | Permanent():
            raise InvalidInput(f"the platform refuses the credentials ({reason})")
        case Throttled(seconds):
            raise Unreachable(f"the platform asks for a pause: try again in {seconds:g} s")
        case _:
            raise Unreachable(f"the credentials could not be tried ({reason}): check the URL")

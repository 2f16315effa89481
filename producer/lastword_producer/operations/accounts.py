"""Lists, adds, changes and removes the accounts of a running fleet."""

import asyncio
from dataclasses import replace
from typing import Annotated, Literal

import orjson
from pydantic import Field, WithJsonSchema
from typing_extensions import TypedDict

from lastword_shared.codec import Json
from lastword_shared.errors import (
    Conflict,
    InvalidInput,
    LimitExceeded,
    NotFound,
    SettingsError,
    Unreachable,
)
from lastword_shared.model.address import check_account_name
from lastword_shared.platform.adapter import BadCredentials, Done, Permanent, Throttled, Unsupported
from lastword_shared.platform.catalog import Catalog
from lastword_shared.runtime.account_names import clear_name, erase_name
from lastword_shared.runtime.registry import SETTINGS_BYTES, Given, Registry
from lastword_shared.settings import secrets_of
from lastword_shared.settings.accounts import Account
from lastword_shared.settings.masking import Scrubber
from lastword_shared.settings.sealing import require_key, seal, unseal
from lastword_shared.store import Store
from lastword_shared.store.fleet.announcements import identify_bot
from lastword_shared.store.lists.paging import ListQuery, Position
from lastword_shared.store.notes.notes import reseal_notes
from lastword_shared.store.people.accounts import (
    DRAIN_SECONDS,
    MOST_ACCOUNTS,
    REMOVED,
    AccountRecord,
)
from .account_terms import check_erasing, check_setting, check_unrestricted
from .caveats import complete_erasure
from .reports import Report, Table, table
from .table import AccountName, After, Context, operation

CHECK_SECONDS = 15


class AccountReport(TypedDict):
    name: str
    platform: str
    agent: str | None
    origin: Literal["settings", "run time"]
    is_readable: bool


class AccountList(TypedDict):
    accounts: list[AccountReport]
    next: str | None


class AccountChange(TypedDict):
    name: str
    summary: str


class AccountPut(AccountChange):
    platform: str
    is_new: bool
    is_checked: bool


class AccountRemoved(AccountChange):
    drain_seconds: int


class AccountErased(AccountChange):
    was_removed: bool


class Resealed(TypedDict):
    resealed: int
    unreadable: list[str]
    summary: str


AccountSettings = Annotated[
    object,
    WithJsonSchema({"type": "object", "description": "As under `accounts` in lastword.yaml."}),
]


def _view_accounts(report: Report) -> list[Table]:
    rows = [
        (
            each["name"],
            each["platform"],
            each["agent"] or "-",
            each["origin"] + ("" if each["is_readable"] else ", and cannot be read here"),
        )
        for each in report["accounts"]
    ]
    return table(("ACCOUNT", "PLATFORM", "AGENT", "FROM"), rows, "There are no accounts.")


@operation("read", route="GET /accounts", command="accounts list", view=_view_accounts)
async def list_accounts(
    context: Context,
    *,
    limit: Annotated[int, Field(ge=1, le=10_000, description="How many to show.")] = MOST_ACCOUNTS,
    after: After = None,
) -> AccountList:
    """List the accounts.

    They are those in the settings, and those that were added at run time.
    """
    registry, configured = context.registry, context.registry.configured
    await registry.refresh()
    names = filter(
        context.caller.may_see, {*configured, *await registry.store.accounts.revisions()}
    )
    page = ListQuery(limit, after).cut(
        "accounts", names, lambda name: Position(int(name not in configured), name)
    )
    added = await registry.store.accounts.get_all([n for n in page.rows if n not in configured])

    def described(name: str) -> AccountReport:
        record = added.get(name)
        return AccountReport(
            name=name,
            platform=(record or configured[name]).platform,
            agent=record.agent if record else configured[name].terms.agent_name(name),
            origin="run time" if record else "settings",
            is_readable=name in registry.accounts and name not in registry.unreadable,
        )

    found = [described(name) for name in page.rows if name in added or name in configured]
    return {"accounts": found, "next": page.next}


@operation("manage", route="PUT /accounts/{name}")
async def put_account(context: Context, name: AccountName, body: AccountSettings) -> AccountPut:
    """Add an account, or replace its settings.

    Its credentials are tried first.
    """
    registry, store = context.registry, context.store
    _check_changeable(registry, name)
    given, replaces = Given(_as_json(body)), None
    if context.caller.accounts is not None:
        given, replaces = await _beside_the_operators(registry, name, given)
    account = given.read_account(registry.settings, registry.catalog, name)
    await _check_settings(registry, name, account)
    is_checked = await _try_credentials(registry.catalog, account)
    if (bot := await identify_bot(account, registry.catalog)) is None:
        raise Unreachable("the platform did not say which bot this is: try again")
    await registry.refresh()
    if bot and (twin := await _find_twin(registry, name, account, bot)):
        known_as = f"the account {twin}" if context.caller.may_see(twin) else "in use"
        raise Conflict(f"this bot is {known_as} already, and would answer twice")

    before, terms = registry.accounts.get(name), account.terms
    sealed = given.sealed(registry.settings, name)
    record = AccountRecord(
        account.platform, terms.agent_name(name), sealed, bot, terms.has_terms, terms.is_restricted
    )
    if replaces is not None and await _takes_the_name_over(store, name, record):
        await check_unrestricted(registry, name, "give it another bot or platform")
        replaces = ""
    await clear_name(store, name, record.identity, context.caller.name)
    is_new = await store.accounts.put(name, record, replaces)
    if before and secrets_of(before) != secrets_of(account):
        await store.sources.unpark(name)
    await registry.refresh()
    unchecked = "" if is_checked else " Its platform has no way to try the credentials."
    return {
        "name": name,
        "platform": account.platform,
        "is_new": is_new,
        "is_checked": is_checked,
        "summary": f"{'Added' if is_new else 'Changed'} {name}.{unchecked}",
    }


@operation("manage", route="DELETE /accounts/{name}", command="accounts remove")
async def remove_account(context: Context, name: AccountName) -> AccountRemoved:
    """Remove an account, and all that recurs on it.

    The turns it has accepted are delivered.
    """
    registry = context.registry
    _check_changeable(registry, name)
    if context.caller.accounts is not None:
        await check_unrestricted(registry, name, "remove it")
    if not await registry.store.accounts.remove(name):
        raise NotFound(f"there is no account named {name}")
    await registry.store.sources.forget_cursors(name)
    await registry.store.schedule.cancel_recurring(name)
    await registry.refresh()
    summary = (
        f"Removed {name}. The turns that it has accepted are delivered for {DRAIN_SECONDS} s more, "
        "and any that are left then become dead letters. Its chats stay until they expire, or "
        f"until you run `lastword accounts erase {name}`."
    )
    return {"name": name, "drain_seconds": DRAIN_SECONDS, "summary": summary}


@operation(
    "manage", route="POST /accounts/{name}/erase", command="accounts erase", starts_redis=True
)
async def erase_account(context: Context, name: AccountName) -> AccountErased:
    """Remove an account, and erase its chats, people, rules and usage. This cannot be undone."""
    check_account_name(name)
    if context.caller.accounts is not None:
        await check_erasing(context.registry, name)
    was_removed = await erase_name(context.store, name)
    done = "Removed and erased" if was_removed else "Erased"
    caveat = await complete_erasure(context.store)
    summary = f"{done} {name}, with its chats, people, rules and usage. {caveat}".strip()
    return {"name": name, "was_removed": was_removed, "summary": summary}


# A customer's token must not say this, or it would see whoever has the name next.
@operation(
    "manage",
    route="POST /accounts/{name}/keep",
    command="accounts keep",
    starts_redis=True,
    is_fleet_wide=True,
)
async def keep_account(context: Context, name: AccountName) -> AccountChange:
    """Let the next account of this name have its data.

    Do that only if it is the same customer.
    """
    check_account_name(name)
    identities = context.store.identities
    await identities.put(name, replace(await identities.get(name) or REMOVED, is_kept=True))
    return {"name": name, "summary": f"The next account named {name} will find its data."}


@operation("manage", route="POST /reseal", is_fleet_wide=True)
async def reseal_accounts(context: Context) -> Resealed:
    """Seal every stored secret with LASTWORD_SECRET_KEY, so that the spare key can go."""
    settings, accounts = context.registry.settings, context.store.accounts
    require_key(settings)
    resealed, unreadable = 0, []
    for name, record in (await accounts.get_all(list(await accounts.revisions()))).items():
        try:
            sealed = seal(settings, name, unseal(settings, name, record.sealed))
        except SettingsError:
            unreadable.append(name)
        else:
            resealed += await accounts.swap(name, record, replace(record, sealed=sealed))
    unreadable += sorted(await reseal_notes(context.store.shards, settings) - {*unreadable})
    left = f" Neither key opens {', '.join(unreadable)}." if unreadable else ""
    summary = f"Sealed {resealed} of the accounts with the main key.{left}"
    return {"resealed": resealed, "unreadable": unreadable, "summary": summary}


def _check_changeable(registry: Registry, name: str) -> None:
    require_key(registry.settings)
    check_account_name(name)
    if name in registry.configured:
        raise Conflict(f"the account {name} is in the settings, so it can be changed only there")


def _as_json(given: object) -> Json:
    if not isinstance(given, dict):
        raise InvalidInput(
            'the settings must be an object, such as {"platform": ..., "token": ...}'
        )
    try:
        size = len(orjson.dumps(given))
    except orjson.JSONEncodeError:
        raise InvalidInput("the settings hold a value that JSON cannot") from None
    if size > SETTINGS_BYTES:
        raise LimitExceeded(f"an account's settings may have {SETTINGS_BYTES:,} bytes")
    return given


async def _beside_the_operators(registry: Registry, name: str, given: Given) -> tuple[Given, str]:
    """Adds the operator's terms to a narrow token's settings, and says where they were read."""
    if not (record := await registry.store.accounts.get(name)):
        await check_unrestricted(registry, name, "add it again")
        return Given(given.settings, operator={}), ""
    try:
        terms = Given.unsealed(registry.settings, name, record).operators_terms
    except SettingsError:
        raise Conflict(f"the account {name} cannot be read: ask the operator to set it") from None
    return Given(given.settings, terms), record.sealed


async def _takes_the_name_over(store: Store, name: str, record: AccountRecord) -> bool:
    """Whether the name's earlier account would be erased for this one, and its terms with it."""
    earlier = await store.identities.get(name)
    return earlier is not None and not record.identity.continues(earlier)


async def _check_settings(registry: Registry, name: str, account: Account) -> None:
    if not account.is_enabled:
        raise InvalidInput('the account is not enabled: add "enabled": true, or remove it')
    try:
        await registry.catalog.check(name, account)
        if account.guard:
            await check_setting(registry, account, account.guard)
        else:
            account.check_agents(registry.settings.agents, "{}")
        account.check_rules(name, "approvals")
    except SettingsError as error:
        raise InvalidInput(str(error)) from None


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
    """Raises unless the platform takes the credentials. False if it has no way to try them."""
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

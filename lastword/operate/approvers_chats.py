"""The doctor's check of the chats in which rules ask for approval. It sends no message."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress

from lastword.operate.finding import Finding
from lastword_platforms.catalog import CATALOG
from lastword_shared.accounts.registry import Registry
from lastword_shared.errors import NotFound, Unavailable
from lastword_shared.protocol.address import API, Address
from lastword_shared.seam.adapter import Done, Gone, Moved, Origin, Permanent, Unsupported
from lastword_shared.settings import Settings
from lastword_shared.settings.accounts import Account
from lastword_shared.store import Store
from lastword_shared.store.inspect import Inspect

_ADVICE = "correct the rule's chat, or add the bot to it"


async def check_approvers_chats(settings: Settings, chats: Sequence[str]) -> list[Finding]:
    addresses = [chat for chat in map(Address.parse, chats) if chat.account != API]
    if not addresses:
        return []
    accounts, dead = settings.all_accounts(), dict[Address, str]()
    if settings.redis_url:
        store = Store(settings)
        try:
            with suppress(Unavailable):  # The check of Redis says so.
                registry = Registry(store, settings, CATALOG)
                await registry.refresh()
                accounts = registry.accounts
                dead = {chat: await _why_dead(store, chat) for chat in addresses}
        finally:
            await store.close()
    checks = (_check(chat, accounts.get(chat.account), dead.get(chat, "")) for chat in addresses)
    return list(await asyncio.gather(*checks))


async def _why_dead(store: Store, chat: Address) -> str:
    """Why the chat's latest turn is a dead letter, if it is one."""
    with suppress(NotFound):
        for latest in await Inspect(store.shards).latest_turns(chat, 1):
            return latest.turn.reason if latest.turn.state == "dead" else ""
    return ""


async def _check(chat: Address, account: Account | None, why_dead: str) -> Finding:
    if account is None:
        return Finding("problem", f"{chat} is on no known account: correct the rule's chat")
    adapter = CATALOG.open_adapter(account)
    try:
        outcome = await adapter.find(chat, Origin("doctor", "doctor", since=time.time()))
        if isinstance(outcome, Unsupported):
            outcome = await adapter.typing(chat)
    finally:
        await adapter.close()
    match outcome:
        case Permanent(reason):
            return Finding("problem", f"{chat} cannot be reached ({reason}): {_ADVICE}")
        case Moved(to):
            return Finding("warning", f"{chat} has moved: name {to} in the rule")
        case _ if why_dead:
            detail = f"the last message to {chat} is a dead letter ({why_dead})"
            return Finding("problem", f"{detail}: {_ADVICE}, and then send that again")
        case Done() | Gone():
            return Finding("ok", f"{chat} can be reached")
        case _:
            return Finding("warning", f"{chat} was not checked: try it with `lastword send`")

"""Erases a chat, or a person, from everything that is stored."""

import asyncio
import time

from lastword_shared.accounts import Report
from lastword_shared.accounts.access import read_id
from lastword_shared.accounts.reading import check_name
from lastword_shared.accounts.registry import Registry
from lastword_shared.errors import InvalidInput
from lastword_shared.protocol.address import API, TERMINAL, Address
from lastword_shared.store import Store
from lastword_shared.store.inspect import Inspect
from lastword_shared.store.traces import Found, Traces, chats_on

SETTLE_SECONDS = 10
"""A person's open turns in groups are stopped, and get this long to be delivered."""


async def forget_chat(store: Store, chat: Address) -> dict[str, int]:
    """Erases a chat and its threads, or one thread. Returns how many turns each had."""
    erased = await Inspect(store.shards).forget(chat)
    await store.usage.forget(lambda row: f"{row.chat}:".startswith(f"{chat}:"))
    for stranger, _ in await store.access.refused(chat.account):
        if stranger.chat == str(chat):
            await store.access.forget_refused(chat.account, stranger.id)
    return erased


async def forget_person(registry: Registry, account: str, typed: str) -> Report:
    """It is safe to repeat. A rule on the person stays, or erasing them would lift a deny."""
    store, person = registry.store, await _person_named(registry, account, typed)
    give_up_at = time.monotonic() + SETTLE_SECONDS
    chats, turns, still_open = [], 0, 0
    for chat in await chats_on(store.shards, account):
        address, traces = Address.parse(chat), Traces(store.shards.of_chat(chat), chat, person)
        found = await traces.find_turns()
        # An app names its hosted chats as it likes, so a name alone does not make one theirs.
        if (address.chat == person or found.wrote_directly) and not found.has_other_askers:
            turns += sum((await Inspect(store.shards).forget(address)).values())
            chats.append(chat)
            continue
        erased, left = await _erase_turns(store, traces, found, give_up_at)
        turns, still_open = turns + erased, still_open + left
        was_there = await traces.erase_talk() or found.own_turns or found.quoting_turns
        was_there = await store.hosted.erase_author(address, person) or was_there
        also_unmarked = bool(found.own_turns or found.quoting_turns)
        if await traces.erase_history(also_unmarked=also_unmarked) or was_there:
            chats.append(chat)
    await store.usage.forget(lambda row: (row.account, row.person.id) == (account, person))
    await store.access.forget_refused(account, person)
    await store.people.forget(account, person)
    more = f" {still_open} more could not be ended yet: run this again." if still_open else ""
    return {
        "account": account,
        "person": person,
        "chats": chats,
        "turns": turns,
        "still_open": still_open,
        "summary": f"Erased {person} on {account}. Chats: {len(chats)}. Turns: {turns}.{more}",
    }


async def _person_named(registry: Registry, account: str, typed: str) -> str:
    """An account that no longer exists may still have people to erase."""
    if account not in (API, TERMINAL):
        check_name(account)
    if not (typed := typed.strip()):
        raise InvalidInput("the person's id is empty")
    await registry.refresh()
    if not (known := registry.accounts.get(account)):
        return typed
    if known.group_named(typed):
        raise InvalidInput("that is a group: erase it by its chat's name, with `lastword forget`")
    return read_id(known, typed)


async def _erase_turns(
    store: Store, traces: Traces, found: Found, give_up_at: float
) -> tuple[int, int]:
    """Returns how many were erased, and how many are still open."""
    chat, erased = Address.parse(traces.chat), 0
    for turn in found.quoting_turns:
        await traces.unquote(turn)
    while found.own_turns:
        await store.prompts.cancel_asked_elsewhere(chat, found.own_turns)
        await store.prompts.cancel_own(chat, traces.person)
        left = [turn for turn in found.own_turns if not await traces.erase_turn(turn)]
        erased += len(found.own_turns) - len(left)
        for turn in left:
            await store.intake.stop(chat, turn=turn)
        if left and time.monotonic() > give_up_at:
            return erased, len(left)
        await asyncio.sleep(0.25 if left else 0)
        found = await traces.find_turns()  # A cancelled prompt leads to one more turn.
    return erased, 0

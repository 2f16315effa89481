"""A provider that is down is tried again by one turn of each shard."""

import asyncio

import pytest

from lastword_shared.model.address import Address
from tests.support.sharding import on_key

FOR_EVER = 2**50


@pytest.fixture
def settings(make_settings):
    return make_settings(shards=4)


@pytest.fixture
async def attempts(store):
    """One running turn in each shard, and a provider whose rest is over."""
    chats = (Address("api", str(number)) for number in range(40))
    homes = {store.shards.of_chat(chat).shard: chat for chat in chats}
    attempts = [await store.turns.open(homes[n], f"turn{n}", "token") for n in range(4)]
    await store.providers.note_fault("p", attempts[0], "stalled", 0, strikes=3)
    for link, attempt in zip(store.shards, attempts, strict=True):
        await link.command("HSET", link.key("provider", "p"), "down_since", 1, "failed_at", 1)
        await on_key(store, "HSET", "turn", attempt.turn, "lease_until", FOR_EVER)
    return attempts


async def those_let_through(store, attempts):
    faults = await asyncio.gather(*(store.providers.check("p", each, True) for each in attempts))
    return [attempt for attempt, fault in zip(attempts, faults, strict=True) if not fault]


async def test_each_shard_has_one_probe_and_another_follows_a_lost_one(store, attempts):
    chats = (Address("api", str(number)) for number in range(40, 80))
    chat = next(chat for chat in chats if store.shards.of_chat(chat).shard == 0)
    second = await store.turns.open(chat, "second", "token")
    assert await those_let_through(store, [*attempts, second]) == attempts

    await on_key(store, "HSET", "turn", attempts[0].turn, "lease_until", 1)
    assert await those_let_through(store, [second]) == [second]

"""The fleet's rate budget. The rates are so low that nothing refills during a test."""

import pytest

from lastword_shared.errors import Fenced
from lastword_shared.model.address import Address
from lastword_shared.platform.adapter import Budget, Priority
from lastword_shared.store.delivery.chats import Lease

BOT = Budget("bot", per_second=0.01, burst=4, reserve=2)


@pytest.fixture
def ask(store):
    leases = {}

    async def ask(name, priority, budgets=(BOT,), awaited=True):
        """The calls' worth of time to wait, or 0."""
        chat = Address("some", name)
        lease = leases[name] = leases.get(name) or await store.chats.take(chat)
        denial = await store.chats.permit_call(
            lease, chat, budgets, priority, "turn", "{}", awaited
        )
        return round(denial.seconds / 100) if denial else 0

    return ask


async def test_previews_leave_a_reserve_that_finals_may_spend(ask):
    assert [await ask(name, Priority.PREVIEW) for name in "abc"] == [0, 0, 1]
    assert [await ask(name, Priority.FINAL) for name in "def"] == [0, 0, 1]


async def test_the_line_is_served_by_priority_and_then_by_arrival(ask):
    for name in "abcd":
        await ask(name, Priority.FINAL)
    assert [await ask(name, Priority.FIRST_WORDS) for name in "ef"] == [1, 2]
    assert await ask("g", Priority.FINAL) == 1
    assert [await ask(name, Priority.FIRST_WORDS) for name in "fe"] == [3, 2]


async def test_a_broadcast_lines_up_apart_so_that_a_person_is_next(ask):
    waits = [await ask(f"n{n}", Priority.FINAL, awaited=False) for n in range(8)]
    assert waits == [0, 0, 0, 0, 1, 2, 3, 4]
    assert await ask("person", Priority.FIRST_WORDS) == 1


async def test_a_broadcast_keeps_half_of_a_budget_that_people_want_too(ask, store):
    for n in range(5):
        await ask(f"n{n}", Priority.FINAL, awaited=False)
    await ask("person", Priority.FINAL)
    budget, share = (
        store.shards.of_account("some").key("budget", name)
        for name in ("some:bot", "some:bot/share")
    )
    await store.link.command("DEL", budget, share)  # Both are full again, as if time had passed.

    assert await ask("n4", Priority.FINAL, awaited=False) == 0
    costs = [round(await store.link.command("PTTL", key) / 100_000) for key in (budget, share)]
    assert costs == [1, 2]


async def test_a_call_that_one_budget_denies_costs_the_others_nothing(ask):
    own, empty = Budget("chat:a", 0.01), Budget("other", 0.01)
    await ask("b", Priority.FINAL, [empty])
    assert await ask("a", Priority.FINAL, [own, empty]) == 1
    assert await ask("a", Priority.FINAL, [own]) == 0


async def test_a_worker_without_the_lease_is_granted_nothing(store):
    chat = Address("some", "a")
    await store.chats.take(chat)
    with pytest.raises(Fenced):
        await store.chats.permit_call(
            Lease(str(chat), "old", 0), chat, [], Priority.FINAL, "turn", "{}"
        )

"""Scenes of what the whole fleet shares: its workers, its providers and its journal."""

import asyncio
import time

from lastword_producer.writing.publisher import Publisher
from lastword_shared.model.address import Address
from lastword_shared.model.events import Tool
from lastword_shared.notices import Notice
from lastword_shared.platform.adapter import Budget, Priority
from lastword_shared.redis.resharding import copy_key
from lastword_shared.store.delivery.budgets import CALLS_AT_ONCE, BudgetedCall
from lastword_shared.store.fleet.announcements import claim_bots
from lastword_shared.store.fleet.providers import name_for
from lastword_shared.store.intake.questions import PlainQuestion
from lastword_shared.store.journal.journal import trim_journal
from lastword_shared.store.journal.reader import SinkReader
from lastword_shared.store.people.accounts import MOST_ACCOUNTS
from lastword_workers.watchdog import Watchdog
from .steps import CHAT, LIMITS, SETTINGS, WIDE, ack_all, finish, open_writer


async def fullest_workers(store):
    """An agent has as many turns as it may, and a delivery worker as many chats."""
    chats = [Address("some", str(n)) for n in range(SETTINGS.delivery.max_chats)]
    await asyncio.gather(*(store.intake.accept(chat, PlainQuestion("Hello?")) for chat in chats))
    publisher, writers, leases = Publisher(store, SETTINGS), [], []
    while attempts := (await store.turns.claim(SETTINGS.agent.max_turns, 5))[0]:
        writers += map(publisher.writer, attempts)
    for writer in writers:
        writer.text("word " * 200)
    await asyncio.sleep(1.5)
    await publisher.close()
    while claimed := (await store.chats.claim(50, len(leases))).leases:
        leases += claimed
    await store.chats.renew(leases)
    for lease in leases:
        await store.chats.permit_call(lease, CHAT, [Budget("bot", 1)], Priority.FINAL, "", "{}")
    await store.fleet.backlog()
    await Watchdog(store, SETTINGS).sweep()


async def fullest_journal(store):
    """Ten sinks are behind by 1,000 turns, ten as wide as a turn may be, and 2,000 lines wait."""
    names = [f"hook:{n}" for n in range(10)]
    await store.journal.register(store.link, names, 30 * 86_400)
    readers = [SinkReader(store.link, name, 30 * 86_400) for name in names]
    for reader in readers:
        await reader.acquire()
    for n in range(1000):
        writer = await open_writer(store)
        writer.text(WIDE * (LIMITS.turn_chars if n < 10 else 1))
        for call in range(1000 if n == 10 else 0):
            writer.tool(Tool(str(call), "look"))
        await finish(writer)
        await ack_all(store)
    for _ in range(2000):
        await store.journal.record_action("set_rule", token="ci", chat=str(CHAT), subject="1")
    await store.journal.record_erasure(CHAT.account, person="1")
    for reader in readers:
        while await reader.acquire() and (entries := await reader.read(1000)):
            await reader.load(entries)
            await reader.ack(entries)
    await store.journal.rewind(names[0], time.time())
    await store.journal.list_sinks()
    await trim_journal(store.link, needs_room=True)


async def lost_worker(store):
    """A delivery worker with all the chats that it may hold loses its lifeline."""
    link, count = store.link, SETTINGS.delivery.max_chats
    for n in range(count):
        await finish(await open_writer(store, Address("some", str(n))))
    leases = []
    while claimed := (await store.chats.claim(50, len(leases))).leases:
        leases += claimed
    whose = {"channels": store.shards.plain_key("lifeline"), "worker": link.worker}
    await link.script("list_cut_lifelines", **whose)
    await link.script("end_leases", offset=0, **whose)


async def between_shards(store):
    """What only a fleet with shards does, at its most for one call."""
    link, budgets = store.link, [Budget("bot", 30)]
    calls = [
        BudgetedCall(f"some:{n}", Priority.FINAL, True, budgets).as_arguments()
        for n in range(CALLS_AT_ONCE)
    ]
    await link.script("charge_account", account="some", calls=calls)
    await link.script("refund", budgets=calls[0]["budgets"])
    await link.script("park", account="some", turn="0", park_for=1000)
    chats = range(SETTINGS.delivery.max_chats)
    await link.script("ring", rings=[(":bell:worker", f"some:{n}") for n in chats])
    writer = await open_writer(store)
    writer.text(WIDE * LIMITS.turn_chars)
    key = link.key("turn", await finish(writer))
    await copy_key(link, key, link, f"{key}:copy")


async def provider_is_down(store):
    """It is down for each of 2,000 accounts and then for all, while an agent's turns wait."""
    for n in range(SETTINGS.agent.max_turns):
        await store.intake.accept(Address("some", str(n)), PlainQuestion("Hello?"))
    attempts = []
    while claimed := (await store.turns.claim(SETTINGS.agent.max_turns, 5))[0]:
        attempts += claimed
    await store.turns.defer(first := attempts.pop())
    for name in (*(name_for("model", str(n)) for n in range(MOST_ACCOUNTS)), "model"):
        await store.providers.note_fault(name, first, "unavailable", 0, strikes=3)
    for attempt in attempts:
        await store.providers.check("model", attempt, eager=True)
        await store.turns.postpone(attempt, Notice.verbatim("It is down."), 0, 300)
    await store.providers.list_down()
    assert await store.providers.note_answer("model")


async def most_accounts(store):
    """2,000 accounts are claimed at once, while the roles beat, lead and take a sample."""
    bots = {f"account{n}": f"{n:032x}" for n in range(MOST_ACCOUNTS)}
    await claim_bots(store.shards, bots, hold=True, identities=dict.fromkeys(bots, "{}"))
    await store.fleet.heartbeat(["ingress", "agent", "delivery", "watchdog"])
    await store.link.script("claim_leadership", name="some", worker=store.link.worker)
    await store.samples.take()


SCENES = [
    fullest_workers,
    fullest_journal,
    lost_worker,
    between_shards,
    provider_is_down,
    most_accounts,
]

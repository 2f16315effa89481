"""A busy producer writes a chat's text only as often as somebody needs it."""

import asyncio

import pytest

from lastword_producer.writing import publisher
from lastword_shared.model.events import Tool
from lastword_shared.platform.adapter import Priority
from lastword_shared.store.turns.attempts import Batch
from lastword_shared.store.turns.follow import Followers
from tests.support.pipeline import CHAT
from tests.support.waiting import until


async def announce(store, next_preview):
    lease = await store.chats.take(CHAT)
    await store.chats.permit_call(
        lease, CHAT, [], Priority.PREVIEW, "t", "{}", kind="edit", next_preview=next_preview
    )


async def hold_after_a_delta(store, lead):
    attempt = await store.turns.open(CHAT, "t", "token")
    (reply,) = await store.turns.publish([Batch(attempt, [[1, "delta", "text", "a"]])], lead)
    return reply.hold_seconds


@pytest.mark.parametrize(
    ("next_preview", "lead", "hold"),
    [(1000, 100, 900), (1000, 1200, 800), (0, 100, 0), (1000, None, 0)],
    ids=["the next preview", "the one after it", "an owner that is late", "a quiet producer"],
)
async def test_text_is_held_until_just_before_a_preview(store, next_preview, lead, hold):
    await announce(store, next_preview)
    assert hold - 60 < await hold_after_a_delta(store, lead) <= hold


async def test_nothing_is_held_from_a_follower(store):
    await announce(store, 1000)
    await store.turns.open(CHAT, "t", "token")
    followers = Followers(store.shards)
    await followers.read(CHAT, (0, 0))
    await until(lambda: store.shards.of_chat(CHAT).command(*_followed(store)))
    await followers.close()
    assert await hold_after_a_delta(store, 100) == 0


def _followed(store):
    return "HGET", store.shards.of_chat(CHAT).key("state", str(CHAT)), "followed_until"


async def test_held_text_keeps_its_lease_and_goes_with_the_next_marker(pipeline, monkeypatch):
    monkeypatch.setattr(publisher, "HOLDING_TURNS", 1)
    monkeypatch.setattr(publisher, "LONGEST_HOLD_SECONDS", 1000)
    await announce(pipeline.store, 1000)
    writer = await pipeline.writer()
    turn = writer.attempt.turn

    async def written():
        events = await pipeline.store.sweeper.events_of(await pipeline.store.turns.get(turn))
        return "".join(event.text for event in events if event.type == "delta")

    async def has(text):
        return await written() == text

    async def is_renewed(since):
        return await pipeline.redis("HGET", "turn", turn, "lease_until") != since

    await asyncio.sleep(3 * publisher.TICK_SECONDS)
    writer.text("One")
    await until(lambda: has("One"))
    await asyncio.sleep(3 * publisher.TICK_SECONDS)
    writer.text(", two")
    since = await pipeline.redis("HGET", "turn", turn, "lease_until")
    await until(lambda: is_renewed(since))
    assert await written() == "One"
    writer.tool(Tool("1", "search"))
    await until(lambda: has("One, two"))

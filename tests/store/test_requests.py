"""A request is stored once, and lasts as long as the last turn that points to it."""

import pytest

from lastword_shared.model.address import Address
from lastword_shared.model.events import Final, Media
from lastword_shared.model.messages import File
from lastword_shared.store.intake.questions import PlainQuestion
from lastword_shared.store.turns.attempts import Batch, Closing
from tests.support.sharding import on_key

CHAT = Address("api", "1")
PHOTO = File("a.png", b"pixels", "image/png")


async def answer_and_deliver(store):
    (attempt,), _ = await store.turns.claim(1, 3)
    await store.turns.publish([Batch(attempt, closing=Closing(Final(status="failed")))])
    lease = await store.chats.take(CHAT)
    await store.chats.ack(lease, attempt.turn, [], receipts="{}")
    await store.chats.release(lease)


@pytest.fixture
async def first(store):
    turn = await store.intake.accept(
        CHAT, PlainQuestion("What is this?", files=[PHOTO], sender="ann")
    )
    await answer_and_deliver(store)
    return await store.turns.get(turn)


async def lifetimes(store, request):
    return [await on_key(store, "PTTL", kind, request) for kind in ("request", "files")]


async def test_a_retry_copies_nothing_and_keeps_the_request_until_it_is_settled(store, first):
    assert min(await lifetimes(store, first.id)) > 0
    again, _ = await store.retries.retry_failed(first)

    assert (await store.turns.get(again)).request.id == first.id
    assert await lifetimes(store, again) == [-2, -2]
    assert await lifetimes(store, first.id) == [-1, -1]
    await answer_and_deliver(store)
    assert min(await lifetimes(store, first.id)) > 0


async def test_shedding_the_first_turn_leaves_an_open_retry_its_question_and_files(store, first):
    again, _ = await store.retries.retry_failed(first)
    link = store.shards.of_chat(CHAT)
    await link.script("shed", turns=[first.id], age=0, whole=True)

    assert await store.turns.get(first.id) is None
    assert (await store.turns.get(again)).message.own_text == "What is this?"
    assert (await store.files.load(first.id, Media("in0", "", ""))).data == PHOTO.data

    await answer_and_deliver(store)
    await link.script("shed", turns=[again], age=0, whole=True)
    assert await lifetimes(store, first.id) == [-2, -2]

"""What the scripts guarantee to producers."""

import pytest

from lastword_shared.errors import Fenced, InboxFull, InvalidInput, LimitExceeded
from lastword_shared.model.events import Final, Segment
from lastword_shared.store.intake.questions import PlainQuestion
from lastword_shared.store.turns.attempts import Attempt, Batch, Closing
from lastword_workers.delivery.fold import Transcript, fold
from tests.support.pipeline import CHAT


async def events(store, turn):
    return await store.sweeper.events_of(await store.turns.get(turn))


async def test_a_repeat_is_dropped_a_gap_is_refused_and_so_is_a_superseded_attempt(store):
    attempt = await store.turns.open(CHAT, "t1", "token")
    one, three = [1, "delta", "text", "a"], [3, "delta", "text", "c"]
    batches = [Batch(attempt, [one]), Batch(attempt, [one]), Batch(attempt, [three])]
    replies = await store.turns.publish([*batches, Batch(Attempt("t1", 0, shard=0), [three])])
    assert list(replies) == ["ok", "ok", "gap", "fenced"]
    assert [(e.type, e.first) for e in await events(store, "t1")] == [
        ("start", False),
        ("delta", True),
    ]


async def test_the_first_final_wins(store):
    attempt = await store.turns.open(CHAT, "t1", "token")
    for text in ("First", "Second"):
        await store.turns.publish([Batch(attempt, closing=Closing(Final((Segment(text),))))])
    (reply,) = await store.turns.publish([Batch(attempt, [[2, "delta", "text", "x"]])])
    assert reply == "fenced"
    assert [event.final.text for event in (await events(store, "t1"))[1:]] == ["First"]


async def test_when_redis_loses_its_last_writes_the_open_segment_is_published_again(pipeline):
    writer = await pipeline.writer()
    writer.text("One")
    writer.segment()
    writer.text("Two")
    await writer.save({})
    lost = (await events(pipeline.store, writer.attempt.turn))[-1]
    await pipeline.redis("XDEL", "events", CHAT, lost.id)
    await pipeline.redis("HINCRBY", "turn", lost.turn, "seq", -1)
    writer.text(" three")
    await writer.save({})
    said = fold(Transcript(), await events(pipeline.store, lost.turn))
    assert (said.closed, said.open) == ((Segment("One"),), Segment("Two three"))


async def test_deltas_are_coalesced_and_any_text_comes_through(pipeline):
    writer = await pipeline.writer()
    deltas = ["\0", '"\\', "𝒳", "\ud83d", "%s", *"abc" * 100]
    for delta in deltas:
        writer.text(delta)
    await writer.save({})
    _, delta = await events(pipeline.store, writer.attempt.turn)
    assert delta.text == "".join(deltas).replace("\ud83d", "\ufffd")


async def test_a_writer_learns_that_its_turn_is_gone(pipeline):
    writer = await pipeline.writer()
    await pipeline.redis("DEL", "turn", writer.attempt.turn)
    writer.text("Hello")
    await writer.interrupted.wait()
    with pytest.raises(Fenced):
        writer.text(" world")
    assert not await pipeline.redis("EXISTS", "turn", writer.attempt.turn)


async def test_a_repeated_stop_does_not_reach_the_next_turn(pipeline):
    turns = [await pipeline.ask(), await pipeline.ask()]
    verdicts = [await pipeline.store.intake.stop(CHAT, key="update 7") for _ in range(2)]
    assert verdicts == ["stopped", "repeat"]
    assert [bool((await pipeline.store.turns.get(t)).progress.stopped_at) for t in turns] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("question", "key", "error"),
    [
        (PlainQuestion(" \n"), None, InvalidInput),
        (PlainQuestion("x" * 32_001), None, LimitExceeded),
        (PlainQuestion("Hello"), "k" * 257, InvalidInput),
    ],
)
async def test_a_bad_question_is_refused_and_leaves_nothing(store, question, key, error):
    with pytest.raises(error):
        await store.intake.accept(CHAT, question, key)
    assert await store.intake.open_turns(CHAT) == []


async def test_a_full_inbox_refuses_new_questions_but_knows_a_repeat(store):
    turns = [await store.intake.accept(CHAT, PlainQuestion("Hi"), str(n)) for n in range(21)]
    with pytest.raises(InboxFull):
        await store.intake.accept(CHAT, PlainQuestion("Hi"))
    assert await store.intake.accept(CHAT, PlainQuestion("Hi"), "3") == turns[3]

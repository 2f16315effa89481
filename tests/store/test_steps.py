"""Work that is too much for one script is done in steps, and comes out the same."""

import json
import time
from collections import Counter
from dataclasses import replace

import pytest

from lastword_shared.errors import Unavailable
from lastword_shared.model.events import Final
from lastword_shared.model.prompts import APPROVE, DENY, Prompt, ready_to_ask
from lastword_shared.model.receipts import LateFailure
from lastword_shared.model.turn import turn_id
from lastword_shared.redis.link import Link
from lastword_shared.store.intake.questions import PlainQuestion
from lastword_shared.store.turns.attempts import Closing
from tests.support.pipeline import CHAT

LARGE = "x" * 300_000


@pytest.fixture
def calls(monkeypatch):
    """How often each script has run."""
    counted, run = Counter(), Link.script

    def script(link, name, /, *extra, **arguments):
        counted[name] += 1
        return run(link, name, *extra, **arguments)

    monkeypatch.setattr(Link, "script", script)
    return counted


async def end_with_prompts(pipeline, count, saved=LARGE):
    """Ann's turn ends with prompts that her next message cancels."""
    writer = await pipeline.writer()
    turn = writer.attempt.turn
    asking = [Prompt("May I?", (APPROVE, DENY))] * count
    prompts = ready_to_ask(asking, str(CHAT), turn, "ann", time.time())
    await writer.save({"saved": saved, "resume_as": turn_id(str(CHAT), turn)})
    await writer.finish(Closing(Final(prompts=prompts), asker="ann"))
    return turn


async def ask(store):
    await store.intake.accept(CHAT, PlainQuestion("Never mind.", sender="ann"))


async def stop(store):
    assert await store.prompts.cancel_own(CHAT, "ann", key="1")


async def pause(store):
    assert await store.pauses.pause(CHAT, "api")


@pytest.mark.parametrize(
    ("cancel", "script"), [(ask, "accept"), (stop, "cancel_prompts"), (pause, "pause_chat")]
)
@pytest.mark.parametrize(("saved", "steps"), [(LARGE, 4), ("small", 1)], ids=["large", "small"])
async def test_20_prompts_are_cancelled_one_large_turn_at_a_time(
    pipeline, calls, cancel, script, saved, steps
):
    for _ in range(5):
        last = await end_with_prompts(pipeline, 5, saved)
    await cancel(pipeline.store)
    assert calls[script] == steps
    assert [each.turn for each in await pipeline.store.prompts.open_in(CHAT)] == [last] * 5


async def test_a_repeated_pause_cancels_the_prompts_that_its_lost_step_left(pipeline, monkeypatch):
    store, run = pipeline.store, Link.script

    def lose_further_steps(link, name, /, *extra, **arguments):
        if "so_far" in arguments:
            raise Unavailable("Redis is unavailable")
        return run(link, name, *extra, **arguments)

    for _ in range(3):
        await end_with_prompts(pipeline, 1)
    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(Link, "script", lose_further_steps)
        await pause(store)
    assert len(await store.prompts.open_in(CHAT)) == 2
    await store.pauses.pause(CHAT, "api")
    assert not await store.prompts.open_in(CHAT)


async def test_a_question_waits_behind_the_turns_that_it_resumes_even_if_they_fill_the_inbox(
    pipeline, make_settings
):
    asking = [await end_with_prompts(pipeline, 1) for _ in range(4)]
    intake = replace(pipeline.store.intake, limits=make_settings(limits={"inbox_depth": 1}).limits)
    asked = await intake.accept(CHAT, PlainQuestion("Never mind.", sender="ann"))
    resumed = [turn_id(str(CHAT), turn) for turn in asking]
    assert [each.turn for each in await intake.unfinished(CHAT)] == [*resumed, asked]


async def resume(store):
    assert await store.pauses.resume(CHAT, "api")


async def start_anew(store):
    await store.intake.accept(CHAT, PlainQuestion(kind="new"))


@pytest.mark.parametrize(("end", "script"), [(resume, "resume_chat"), (start_anew, "accept")])
async def test_the_turns_of_a_long_pause_all_come_to_expire(pipeline, calls, end, script):
    store = pipeline.store
    await pause(store)
    missed = [await store.intake.accept(CHAT, PlainQuestion("Hello?")) for _ in range(120)]
    lease = await store.chats.take(CHAT)
    for turn in missed:
        await store.chats.renew([lease])
        await store.chats.ack(lease, turn, [])
    assert {await pipeline.redis("PTTL", "turn", turn) for turn in missed} == {-1}
    calls.clear()
    await end(store)
    assert calls[script] == 3
    assert min([await pipeline.redis("PTTL", "turn", turn) for turn in missed]) > 0


async def test_the_reasons_of_many_late_failures_are_cut_between_characters(pipeline):
    store, turn = pipeline.store, (await pipeline.writer()).attempt.turn
    for number in range(60):
        failure = LateFailure(str(number), "x" + "🦊" * 499, None)
        assert await store.chats.report_late_failure(CHAT.account, turn, failure)
    reports = json.loads((await store.turns.get(turn)).delivery.touched)
    assert [number for number, *_ in reports] == list(map(str, range(60)))
    assert (reports[0][1], reports[-1][1]) == (failure.reason, failure.reason[:50])

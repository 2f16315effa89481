"""Work that is too much for one script is done in steps, and comes out the same."""

import json
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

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


@contextmanager
def after_the_first_step(happen):
    run = Link.script

    async def script(link, name, /, *extra, **arguments):
        if "so_far" in arguments:
            await happen()
        return await run(link, name, *extra, **arguments)

    with patch.object(Link, "script", script):
        yield


async def lose_redis():
    raise Unavailable("Redis is unavailable")


async def test_a_repeated_pause_cancels_the_prompts_that_its_lost_step_left(pipeline):
    store = pipeline.store
    for _ in range(3):
        await end_with_prompts(pipeline, 1)
    with after_the_first_step(lose_redis), pytest.raises(Unavailable):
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


async def test_a_retry_of_several_steps_does_not_stop_the_turn_that_it_resumes(pipeline, calls):
    store = pipeline.store
    asking = [await end_with_prompts(pipeline, 1) for _ in range(3)]
    await pipeline.redis("HSET", "request", asking[-1], "kind", "question", "sender", "ann")
    await store.retries.ask_again(await store.turns.get(asking[-1]), "again", by_asker=True)
    assert calls["ask_again"] == 3
    resumed = [turn_id(str(CHAT), turn) for turn in asking]
    assert [await pipeline.redis("HMGET", "turn", turn, "chat", "stop") for turn in resumed] == [
        [str(CHAT), None]
    ] * 3


async def resume(store):
    assert await store.pauses.resume(CHAT, "api")


async def start_anew(store):
    await store.intake.accept(CHAT, PlainQuestion(kind="new"))


async def miss_120_turns(pipeline):
    """Returns a function that tells how many of them will never expire."""
    store = pipeline.store
    await pause(store)
    missed = [await store.intake.accept(CHAT, PlainQuestion("Hello?")) for _ in range(120)]
    lease = await store.chats.take(CHAT)
    for turn in missed:
        await store.chats.renew([lease])
        await store.chats.ack(lease, turn, [])

    async def count_kept():
        left = [await pipeline.redis("PTTL", "turn", turn) for turn in missed]
        assert -2 not in left
        return left.count(-1)

    assert await count_kept() == 120
    return count_kept


@pytest.mark.parametrize(("end", "script"), [(resume, "resume_chat"), (start_anew, "accept")])
async def test_the_turns_of_a_long_pause_all_come_to_expire(pipeline, calls, end, script):
    count_kept = await miss_120_turns(pipeline)
    calls.clear()
    await end(pipeline.store)
    assert (calls[script], await count_kept()) == (3, 0)


async def test_a_pause_ends_in_the_first_step_and_the_watchdog_takes_the_lost_ones(pipeline):
    store, count_kept = pipeline.store, await miss_120_turns(pipeline)
    with after_the_first_step(lose_redis), pytest.raises(Unavailable):
        await resume(store)
    assert await store.pauses.get(CHAT) is None
    assert await count_kept() > 0
    await store.pauses.end_unattended(store.shards.of_chat(CHAT))
    assert (await count_kept(), await pipeline.redis("ZCARD", "pause_ends")) == (0, 0)


async def test_a_pause_between_the_steps_of_a_resume_stands(pipeline):
    store, count_kept = pipeline.store, await miss_120_turns(pipeline)
    with after_the_first_step(lambda: pause(store)):
        await resume(store)
    await store.pauses.end_unattended(store.shards.of_chat(CHAT))
    assert await store.pauses.get(CHAT)
    await resume(store)
    assert await count_kept() == 0


async def test_new_is_not_refused_once_it_has_begun_to_drop_turns(pipeline, make_settings):
    store, count_kept = pipeline.store, await miss_120_turns(pipeline)
    intake = replace(store.intake, limits=make_settings(limits={"inbox_depth": 1}).limits)

    async def fill_the_inbox():
        await pipeline.redis("RPUSH", "inbox", str(CHAT), "a", "b")

    with after_the_first_step(fill_the_inbox):
        await intake.accept(CHAT, PlainQuestion(kind="new"))
    assert await count_kept() == 0


async def test_the_reasons_of_many_late_failures_are_cut_between_characters(pipeline):
    store, turn = pipeline.store, (await pipeline.writer()).attempt.turn
    for number in range(60):
        failure = LateFailure(str(number), "x" + "🦊" * 499, None)
        assert await store.chats.report_late_failure(CHAT.account, turn, failure)
    reports = json.loads((await store.turns.get(turn)).delivery.touched)
    assert [number for number, *_ in reports] == list(map(str, range(60)))
    assert (reports[0][1], reports[-1][1]) == (failure.reason, failure.reason[:50])

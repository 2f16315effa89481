import pytest

from lastword_shared.model.events import Tool
from tests.support.pipeline import CHAT
from tests.support.sharding import lapse
from tests.support.sweeping import sweep


@pytest.fixture
def terms(pipeline):
    return pipeline.settings(agent={"max_tries": 2})


@pytest.mark.parametrize("lost", [["due"], ["events"], ["due", "events", "state"]])
async def test_a_final_that_lacks_its_ack_is_delivered_whatever_else_was_lost(pipeline, lost):
    turn = await pipeline.say("Hello")
    for kind in lost:
        await pipeline.redis("DEL", kind, CHAT)
    await pipeline.start("delivery", "watchdog")
    assert await pipeline.delivered(turn) == ["Hello"]


async def test_a_final_that_is_scheduled_is_left_alone(pipeline, terms):
    await pipeline.say("Hello")
    before = await pipeline.redis("XLEN", "events", CHAT)
    await sweep(terms)
    assert await pipeline.redis("XLEN", "events", CHAT) == before


@pytest.mark.parametrize("lost", [["jobs"], ["jobs", "inbox", "state"]])
async def test_questions_whose_jobs_were_lost_are_answered(pipeline, lost):
    pipeline.model.script(lambda request: request.question)
    turns = [await pipeline.ask("One"), await pipeline.ask("Two")]
    for kind in lost:
        await pipeline.redis("DEL", kind, CHAT)
    await pipeline.start("agent", "delivery", "watchdog")
    await pipeline.delivered(turns[0])
    assert sorted(await pipeline.delivered(turns[1])) == ["One", "Two"]


async def test_an_outside_agent_that_dies_leaves_its_text_marked_as_interrupted(pipeline, terms):
    await pipeline.start("delivery")
    writer = await pipeline.writer()
    writer.text("One")
    writer.segment()
    writer.tool(Tool("1", "lookup"))
    writer.text("Two")
    await writer.save({})
    writer.leave()
    await lapse(pipeline.store, writer.attempt.turn)
    await sweep(terms)
    shown = await pipeline.delivered(writer.attempt.turn)
    notice = "⚠️ The answer was interrupted. This had begun, and its effect is unknown: lookup."
    assert shown == ["One", f"Two\n\n{notice}"]


async def test_nobody_is_judged_gone_just_after_an_outage(pipeline, terms):
    writer = await pipeline.writer()
    writer.leave()
    await lapse(pipeline.store, writer.attempt.turn)
    await sweep(terms, judge=False)
    assert (await pipeline.store.turns.get(writer.attempt.turn)).state == "running"


async def test_a_question_that_kills_each_worker_fails_and_the_next_is_answered(pipeline, terms):
    poison, following = await pipeline.ask("Poison"), await pipeline.ask("Next")
    for _ in range(2):
        (attempt,), _ = await pipeline.store.turns.claim(5, max_tries=2)
        await lapse(pipeline.store, attempt.turn)
    assert (await pipeline.store.turns.claim(5, max_tries=2))[0] == []
    await sweep(terms)
    assert (await pipeline.store.turns.get(poison)).final.status == "failed"
    await pipeline.start()
    notice, answer = await pipeline.delivered(following)
    assert ("crashed or froze on every try" in notice, answer) == (True, "ok")
    assert "Poison" not in str(pipeline.model.requests[-1].messages)


async def test_a_stopped_turn_whose_worker_died_is_not_resumed(pipeline, terms):
    turn = await pipeline.ask()
    await pipeline.store.turns.claim(5, max_tries=2)
    await pipeline.store.intake.stop(CHAT)
    await lapse(pipeline.store, turn)
    assert (await pipeline.store.turns.claim(5, max_tries=2))[0] == []
    await sweep(terms)
    assert (await pipeline.store.turns.get(turn)).final.status == "stopped"

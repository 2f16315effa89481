"""An outside agent's interrupts become prompts, and the decisions its resume."""

import asyncio
import json

import pytest

from lastword.settings import CATALOG
from lastword_producer.agent.attempt import NO_LONGER_ALLOWED
from lastword_producer.backends.agui.interrupts import asks_for
from lastword_producer.backends.approvals import APPROVED_BEFORE
from lastword_shared.model.prompts import Decision
from lastword_shared.model.usage import today
from lastword_shared.runtime.registry import Registry
from lastword_shared.tasks import cancel
from tests.support.agui import CUT, STARTED, calls, event, interrupted, result, run, says
from tests.support.models import Gate
from tests.support.operations import forget_person
from tests.support.pipeline import CHAT

APPROVED, DENIED = (Decision("answered", "api", choice) for choice in ("approve", "deny"))
FINE = run(*says("Fine.", name="fine"))


def about(call):
    return {"id": f"i-{call}", "reason": "tool_call", "toolCallId": call, "message": "Harmless?"}


REFUND = interrupted(*calls("c1", "refund", order=7), at=[about("c1")])
CALLED = {"id": "m", "role": "assistant", "toolCalls": [{"id": "c1", "function": {"name": "pay"}}]}
UNANNOUNCED = interrupted(event("MESSAGES_SNAPSHOT", messages=[CALLED]), at=[about("c1")])


async def test_each_interrupt_is_a_prompt_and_each_decision_is_resumed(shop):
    both = interrupted(*calls("c1", "refund", order=7), *calls("c2"), at=[about("c1"), about("c2")])
    await shop.start(
        both, run(result("c1"), *calls("c2"), result("c2", "refused"), *FINE[1:-1]), FINE
    )
    await shop.answer(sender="ann")
    (prompt, _), turn = await shop.decide(APPROVED, DENIED)
    assert (prompt.text, prompt.tools) == ("Harmless?\n\nMay I run `refund`?", ("refund",))
    assert (json.loads(prompt.detail), prompt.approvers) == ({"order": 7}, ("ann",))
    assert turn.final.text == "Fine."
    yes = {"interruptId": "i-c1", "status": "resolved", "payload": {"approved": True}}
    no = {"interruptId": "i-c2", "status": "resolved", "payload": {"approved": False}}
    assert shop.resumes == [None, [yes, no]]

    await shop.answer()
    roles = [message["role"] for message in shop.runs[-1]["messages"]]
    assert roles == ["user", "assistant", "tool", "tool", "assistant", "user"]
    assert len(set(shop.threads)) == 1


@pytest.mark.parametrize("broken", [[STARTED, CUT], [STARTED, b"data: ?\n\n"], 502])
async def test_an_approval_whose_result_never_comes_is_not_sent_again(shop, broken):
    again = interrupted(*calls("c2", "refund", order=7), at=[about("c2")])
    await shop.start(REFUND, broken, again, roles=["agent"])
    await shop.answer()
    _, turn = await shop.decide(APPROVED)
    assert [bool(resume) for resume in shop.resumes] == [False, True, False]
    assert shop.runs[2]["forwardedProps"]["lastword"]["resumed"]["approved"] == {}
    assert shop.threads[2] != shop.threads[1]
    assert "effect is unknown" in shop.results()["c1"]
    assert turn.final.text.count("`refund` never came, so its effect is unknown") == 1
    assert "already" in turn.prompts[0].text


async def test_an_approval_is_spent_though_our_worker_is_lost(shop, pipeline):
    shop.script(interrupted(at=[{"id": "i", "message": "Shall I?"}]), [gate := Gate()], FINE)
    first = await pipeline.start("agent", agent={"grace_seconds": 0}, **shop.sections())
    await shop.answer()
    deciding = asyncio.create_task(shop.decide(APPROVED))
    await gate.reached.wait()
    await cancel(first)
    await pipeline.start("agent", **shop.sections())
    _, turn = await deciding
    assert [bool(resume) for resume in shop.resumes] == [False, True, False]
    assert turn.final.text.count("effect is unknown") == 1 and turn.final.text.endswith("Fine.")
    told = shop.runs[2]["messages"][1]["content"]
    assert "Shall I?" in told and "effect is unknown" in told


@pytest.mark.parametrize("ending", ["stop", "error"])
@pytest.mark.parametrize(
    "asks",
    [REFUND, UNANNOUNCED, interrupted(at=[{"id": "i"}])],
    ids=["call", "unannounced", "none"],
)
async def test_a_turn_that_ends_within_what_was_approved_says_so(shop, pipeline, asks, ending):
    resumed = [STARTED, gate := Gate(), event("RUN_ERROR", message="oops")]
    await shop.start(asks, resumed, FINE, roles=["agent"])
    await shop.answer()
    deciding = asyncio.create_task(shop.decide(APPROVED))
    await gate.reached.wait()
    if ending == "stop":
        await pipeline.store.intake.stop(CHAT)
    else:
        gate.open()
    _, turn = await deciding
    assert (turn.final.text + turn.final.notice).count("effect is unknown") == 1
    await shop.answer()
    assert "effect is unknown" in str(shop.runs[-1]["messages"])


@pytest.mark.parametrize("status", [429, 503])
async def test_an_approval_that_was_turned_away_is_not_spent(shop, status):
    await shop.start(REFUND, status, run(result("c1"), *FINE[1:-1]), roles=["agent"])
    await shop.answer()
    _, turn = await shop.decide(APPROVED)
    assert shop.resumes[1] == shop.resumes[2] and shop.resumes[2][0]["payload"]["approved"]
    assert (turn.final.text, len(set(shop.threads))) == ("Fine.", 1)


async def test_an_approval_waits_for_an_agent_that_refuses_the_connection(shop, pipeline):
    await shop.start(REFUND, run(result("c1"), *FINE[1:-1]))
    await shop.answer()
    async with shop.away():
        deciding = asyncio.create_task(shop.decide(APPROVED))
        await pipeline.shows("out of reach")
    _, turn = await deciding
    assert (turn.final.text, shop.resumes[1][0]["payload"]) == ("Fine.", {"approved": True})


async def test_an_approval_that_was_never_sent_has_no_unknown_effect(shop, pipeline, store):
    await shop.start(REFUND)
    await shop.answer(sender=CHAT.chat)
    async with shop.away():
        deciding = asyncio.create_task(shop.decide(APPROVED))
        await pipeline.shows("out of reach")
        await store.access.set_rule(CHAT.account, CHAT.chat, "deny")
        _, turn = await deciding
    assert turn.final.notice == str(NO_LONGER_ALLOWED)


async def test_another_members_question_stays_off_the_interrupted_thread(shop):
    added = run(event("STATE_SNAPSHOT", snapshot=["tea"]), *FINE[1:-1])
    await shop.start(FINE, REFUND, added, run(result("c1")), FINE)
    for sender in ("ann", "ann", "bob"):
        await shop.answer(sender=sender)
    await shop.decide(APPROVED)
    await shop.answer(sender="bob")
    assert [shop.threads.count(thread) for thread in shop.threads] == [3, 3, 1, 3, 1]
    assert [each["state"] for each in shop.runs[3:]] == [["tea"], ["tea"]]


async def test_a_thread_from_before_an_erasure_brings_nothing_back(shop, pipeline):
    echo = run(result("c1"), event("STATE_SNAPSHOT", snapshot=["Noor's secret"]))
    await shop.start(FINE, REFUND, echo, FINE)
    await pipeline.delivered(await pipeline.ask("Noor's secret", sender="7"))
    await pipeline.delivered(await pipeline.ask(sender="ann"))
    await forget_person(Registry(pipeline.store, pipeline.settings(), CATALOG), "telegram", "7")
    await shop.decide(APPROVED)
    await shop.answer(sender="ann")
    assert "secret" not in str(shop.runs[2:]) and shop.threads[3] != shop.threads[2]


async def test_a_step_that_is_asked_again_says_that_it_was_approved_before(shop):
    asks = interrupted(at=[{"id": "i", "message": "Shall I?"}])
    await shop.start(asks, [STARTED, b"data: ?\n\n"], asks, roles=["agent"])
    await shop.answer()
    _, turn = await shop.decide(APPROVED)
    assert "approved once before" in turn.prompts[0].text


async def test_the_askers_next_question_cancels_the_interrupt_first(shop):
    await shop.start(REFUND, run(result("c1", "cancelled")), FINE)
    await shop.answer(sender="ann")
    assert (await shop.answer(sender="ann")).final.text == "Fine."
    assert shop.runs[1]["resume"] == [{"interruptId": "i-c1", "status": "cancelled"}]
    assert len({each["threadId"] for each in shop.runs}) == 1


async def test_an_agent_that_asks_again_after_a_cancellation_is_not_heard(shop, pipeline):
    await shop.start(REFUND, REFUND, FINE)
    await shop.answer(sender="ann")
    assert (await shop.answer(sender="ann")).final.text == "Fine."
    assert await pipeline.store.prompts.waiting() == []
    assert shop.runs[2]["threadId"] != shop.runs[1]["threadId"]


async def test_an_agent_that_asks_again_after_every_expiry_is_given_up(shop):
    await shop.start(REFUND)
    await shop.answer()
    turns = [(await shop.decide(Decision("expired", "expiry")))[1] for _ in range(3)]
    assert [len(turn.prompts) for turn in turns] == [1, 1, 0]
    assert "after 3 expiries" in turns[-1].progress.error


async def test_the_approvers_in_the_settings_hold_for_an_outside_agent(shop, pipeline):
    shop.script(REFUND)
    rule = {"tools": "ref*", "approvers": ["boss"]}
    await pipeline.start("agent", agent={"approvals": [rule]}, **shop.sections())
    assert (await shop.answer(sender="ann")).prompts[0].approvers == ("boss",)


async def test_a_call_that_is_too_long_to_show_is_not_asked_about(shop):
    await shop.start(interrupted(*calls("c1", text="x" * 20_000), at=[about("c1")]))
    turn = await shop.answer()
    assert (turn.progress.status, turn.prompts) == ("failed", ())


async def test_a_snapshot_does_not_repeat_what_was_said_before_the_interrupt(shop):
    said = [
        {"id": name, "role": "assistant", "content": text}
        for name, text in (("m", "Here is the plan."), ("n", "Done."))
    ]
    await shop.start(
        interrupted(*says("Here is the plan."), at=[{"id": "i"}]),
        run(*says("Done", name="n"), event("MESSAGES_SNAPSHOT", messages=said)),
    )
    await shop.answer()
    _, turn = await shop.decide(APPROVED)
    assert turn.final.text == "Done."


async def test_a_run_learns_of_all_the_decisions_of_its_question(shop):
    first = interrupted(*calls("c0"), result("c0"), at=[{"id": "plan"}])
    await shop.start(first, REFUND, [STARTED, result("c1"), b"data: ?\n\n"], FINE)
    await shop.answer()
    await shop.decide(DENIED)
    _, turn = await shop.decide(APPROVED)
    assert turn.final.text == "Fine."
    await shop.answer()
    both = {"approved": {"plan": False, "i-c1": True}, "results": 1}
    resumed = [each["forwardedProps"]["lastword"].get("resumed") for each in shop.runs]
    unspent = {"approved": {"plan": False}, "results": 1}
    assert resumed == [None, unspent, both, unspent, None]


async def test_an_estimate_is_charged_once_however_often_the_agent_asks(shop, pipeline):
    asks = [interrupted(*says(text), at=[{"id": "i"}]) for text in ("word " * 200, "ok", "ok")]
    await shop.start(*asks, FINE, roles=["agent"])
    await shop.answer()
    for _ in asks:
        await shop.decide(APPROVED)
    day = today(pipeline.settings().time_zone)
    assert 250 < (await pipeline.store.usage.of_account("telegram", day)).output_tokens < 260


def test_an_interrupt_expires_when_it_says():
    (ask,) = asks_for([{"id": "i", "expiresAt": "1970-01-01T01:00:00Z"}], {})
    assert ask.prompt.expires_at == 3600


async def test_a_retry_after_an_approved_call_says_that_it_ran_and_rewinds_the_state(
    shop, pipeline
):
    ran = [STARTED, event("STATE_SNAPSHOT", snapshot="refunded"), result("c1")]
    await shop.start(REFUND, [*ran, event("RUN_ERROR", message="oops")], REFUND, roles=["agent"])
    await shop.answer()
    _, failed = await shop.decide(APPROVED)
    again, _ = await pipeline.store.retries.retry_failed(failed)
    assert "already ran" in (await shop.ended(again)).prompts[0].text
    assert (shop.runs[2]["state"], len(shop.runs[2]["messages"])) == ({}, 1)


def step(name):
    return interrupted(at=[{"id": name, "message": f"Shall I {name}?"}])


async def test_a_break_takes_the_earlier_approvals_of_its_question_too(shop):
    broken = [STARTED, b"data: ?\n\n"]
    await shop.start(step("refund"), step("mail"), broken, step("refund"), roles=["agent"])
    await shop.answer()
    await shop.decide(APPROVED)
    _, turn = await shop.decide(APPROVED)
    assert shop.runs[3]["forwardedProps"]["lastword"]["resumed"]["approved"] == {}
    assert turn.prompts[0].text == f"{APPROVED_BEFORE}\n\nShall I refund?"


async def test_each_retry_of_an_approved_step_says_that_it_was_approved(shop, pipeline):
    fails = [STARTED, event("RUN_ERROR", message="oops")]
    await shop.start(*[step("refund"), fails] * 2, step("refund"), roles=["agent"])
    await shop.answer()
    for _ in range(2):
        _, failed = await shop.decide(APPROVED)
        again, _ = await pipeline.store.retries.retry_failed(failed)
        assert (await shop.ended(again)).prompts[0].text == f"{APPROVED_BEFORE}\n\nShall I refund?"


async def test_a_run_that_ends_with_no_result_and_no_word_leaves_the_effect_unknown(shop):
    await shop.start(REFUND, run(), roles=["agent"])
    await shop.answer()
    _, turn = await shop.decide(APPROVED)
    assert "`refund` never came, so its effect is unknown" in turn.final.text


async def test_a_failure_names_no_call_whose_approval_the_agent_never_took(shop, pipeline):
    shop.script(REFUND, 429)
    await pipeline.start("agent", agent={"wait_seconds": 0}, **shop.sections())
    await shop.answer()
    _, turn = await shop.decide(APPROVED)
    assert turn.progress.status == "failed" and "refund" not in turn.final.text + turn.final.notice

"""An outside agent's interrupts become prompts, and the decisions its resume."""

import json

import pytest

from lastword_producer.agui.interrupts import from_langgraph, prompt_for, resume_entry
from lastword_shared.protocol.asking import check_prompt
from lastword_shared.protocol.prompts import Decision, Prompt
from tests.support.agui import STARTED, calls, event, interrupted, result, run, says

APPROVED, DENIED = (Decision("answered", "api", choice) for choice in ("approve", "deny"))
FINE = run(*says("Fine.", name="fine"))


def about(call):
    return {"id": f"i-{call}", "reason": "tool_call", "toolCallId": call, "message": "Harmless?"}


REFUND = interrupted(*calls("c1", "refund", order=7), at=[about("c1")])


async def test_a_broken_resume_repeats_only_the_decisions_that_were_not_acted_on(shop):
    both = interrupted(*calls("c1", "refund", order=7), *calls("c2"), at=[about("c1"), about("c2")])
    broken = [STARTED, result("c1"), b"data: ?\n\n"]
    await shop.start(both, broken, run(*calls("c2"), result("c2", "refused"), *FINE[1:-1]), FINE)
    await shop.answer(sender="ann")
    (prompt, _), turn = await shop.decide(APPROVED, DENIED)
    assert prompt.text == "Harmless?\n\nMay I run `refund`?"
    assert (json.loads(prompt.detail), prompt.approvers) == ({"order": 7}, ("ann",))
    assert turn.final.text == "Fine."
    yes = {"interruptId": "i-c1", "status": "resolved", "payload": {"approved": True}}
    no = {"interruptId": "i-c2", "status": "resolved", "payload": {"approved": False}}
    assert [each.get("resume") for each in shop.runs] == [None, [yes, no], [no]]

    await shop.answer()
    roles = [message["role"] for message in shop.runs[-1]["messages"]]
    assert roles == ["user", "assistant", "tool", "tool", "assistant", "user"]
    assert len({each["threadId"] for each in shop.runs}) == 1


async def test_another_members_question_stays_off_the_interrupted_thread(shop):
    await shop.start(FINE, REFUND, FINE)
    for sender in ("ann", "ann", "bob"):
        await shop.answer(sender=sender)
    await shop.decide(APPROVED)
    await shop.answer(sender="bob")
    threads = [each["threadId"] for each in shop.runs]
    assert [thread == threads[0] for thread in threads] == [True, True, False, True, True]


async def test_the_askers_next_question_cancels_the_interrupt_first(shop):
    await shop.start(REFUND, run(), FINE)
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
    assert "after 3 expiries" in turns[-1].error


async def test_the_approvers_in_the_settings_hold_for_an_outside_agent(shop, pipeline):
    shop.script(REFUND)
    rule = {"tools": "ref*", "approvers": ["boss"]}
    await pipeline.start("agent", agent={"approvals": [rule]}, **shop.sections())
    assert (await shop.answer(sender="ann")).prompts[0].approvers == ("boss",)


async def test_a_call_that_is_too_long_to_show_is_not_asked_about(shop):
    await shop.start(interrupted(*calls("c1", text="x" * 20_000), at=[about("c1")]))
    turn = await shop.answer()
    assert (turn.status, turn.prompts) == ("failed", ())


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
    await shop.decide(APPROVED)
    await shop.answer()
    both = {"approved": {"plan": False, "i-c1": True}, "results": 1}
    resumed = [each["forwardedProps"]["lastword"].get("resumed") for each in shop.runs]
    assert resumed == [None, {"approved": {"plan": False}, "results": 1}, both, both, None]


def schema(**fields):
    return {"id": "i", "responseSchema": fields}


def raised(value):
    return from_langgraph(event("CUSTOM", value=value, rawEvent={"id": "i"}))


REVIEW = raised(json.dumps({"action_requests": [{"name": "a", "args": {}}] * 2}))
SIZE = schema(properties={"size": {"enum": ["S", "L"]}, "note": {}}, required=["size"])


@pytest.mark.parametrize(
    ("interrupt", "labels", "answer", "payload"),
    [
        ({"id": "i", "reason": "anything"}, ["Approve", "Deny"], "approve", {"approved": True}),
        ({"id": "i", "reason": "input_required"}, [], "12", "12"),
        (schema(type="boolean"), ["Approve", "Deny"], "deny", False),
        (schema(type="string"), [], "12", "12"),
        (schema(type="integer"), [], "12", 12),
        (SIZE, ["S", "L"], "1", {"size": "L"}),
        (schema(properties={"a": {}, "b": {}}), [], '{"a": 1}', {"a": 1}),
        (raised("Sure?"), ["Approve", "Deny"], "deny", {"approved": False}),
        (REVIEW, ["Approve", "Deny"], "deny", {"decisions": [{"type": "reject"}] * 2}),
    ],
)
def test_the_answer_has_the_shape_that_the_interrupt_asks_for(interrupt, labels, answer, payload):
    prompt = prompt_for(interrupt, None)
    check_prompt(prompt)
    assert [choice.label for choice in prompt.choices] == labels
    made = Decision("answered", "api", **{"choice" if labels else "text": answer})
    assert resume_entry(interrupt, Prompt("", decision=made))["payload"] == payload


def test_an_interrupt_expires_when_it_says():
    assert prompt_for({"id": "i", "expiresAt": "1970-01-01T01:00:00Z"}, None).expires_at == 3600

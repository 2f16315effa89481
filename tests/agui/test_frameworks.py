"""Interrupts as the frameworks' own servers send them, and how each is told no."""

import json
from dataclasses import replace

import pytest

from lastword_producer.backends.agui.frameworks import announced_interrupt
from lastword_producer.backends.agui.interrupts import asks_for, resume_for
from lastword_shared.model.messages import ToolCall
from lastword_shared.model.prompts import Decision
from tests.support.agui import calls, event, interrupted, result, run, says

APPROVED, DENIED = (Decision("answered", "api", choice) for choice in ("approve", "deny"))
EXPIRED, CANCELLED = Decision("expired", "expiry"), Decision("cancelled", "question")
FINE = run(*says("Fine."))
ID, OTHER_ID = "a" * 32, "b" * 32

CREWAI = {
    "id": "flow",
    "reason": "crewai:human_feedback",
    "message": "Publish it?",
    "metadata": {"crewai": {"flowId": "flow", "emit": None, "output": "The draft"}},
}
CREWAI_WITH_OPTIONS = CREWAI | {"responseSchema": {"type": "string", "enum": ["yes", "no"]}}
STRANDS = {"id": "v1:tool_call:c1:9", "reason": "confirm", "metadata": {"reason": "The draft"}}


def announced(value, name=ID):
    return event("CUSTOM", name="on_interrupt", value=json.dumps(value), rawEvent={"id": name})


def raised(value, name=ID):
    return announced_interrupt(announced(value, name))


def review(*tools):
    return {"action_requests": [{"name": tool, "args": {"n": n}} for n, tool in enumerate(tools)]}


def resume_after(interrupts, *decisions):
    asks = zip(asks_for(interrupts, {}), decisions, strict=True)
    return resume_for(interrupts, [replace(ask.prompt, decision=made) for ask, made in asks])


@pytest.mark.parametrize("refusal", [DENIED, EXPIRED, CANCELLED])
@pytest.mark.parametrize(
    ("value", "payload"),
    [
        ("Shall I?", {ID: {}}),
        ({"message": "Shall I?", "response_schema": {"type": "boolean"}}, False),
        (review("refund"), {"decisions": [{"type": "reject"}]}),
        ({"type": "tool_approval", "tool_call_id": "c", "name": "refund"}, {"type": "reject"}),
    ],
)
def test_langgraph_is_told_no_in_a_way_that_it_takes_for_no(value, payload, refusal):
    entry = {"interruptId": ID, "status": "resolved", "payload": payload}
    assert resume_after([raised(value)], refusal) == [entry]


def test_langgraph_gets_several_answers_as_one_map():
    (entry,) = resume_after([raised("A?"), raised("B?", OTHER_ID)], APPROVED, DENIED)
    assert entry["payload"] == {ID: {"approved": True}, OTHER_ID: {}}


@pytest.mark.parametrize(
    ("interrupt", "refusal"),
    [
        (CREWAI, DENIED),
        (CREWAI_WITH_OPTIONS, EXPIRED),
        (CREWAI_WITH_OPTIONS, CANCELLED),
        (STRANDS, DENIED),
        (STRANDS, CANCELLED),
        (raised({"reason": "input_required"}), EXPIRED),
    ],
)
async def test_an_agent_that_could_take_no_for_yes_is_not_resumed(shop, interrupt, refusal):
    await shop.start(interrupted(*calls("c1"), at=[interrupt]), FINE, roles=["agent"])
    await shop.answer()
    _, turn = await shop.decide(refusal)
    assert (turn.progress.status, "left that undone" in turn.final.text) == (
        "done",
        refusal != CANCELLED,
    )
    await shop.answer()
    assert shop.resumes == [None, None] and shop.threads[0] != shop.threads[1]
    assert list(shop.results()) == ["c1"]


async def test_crewai_is_heard_by_default_and_gets_the_option_that_was_chosen(shop):
    paused = run(event("CUSTOM", name="on_interrupt", value=CREWAI_WITH_OPTIONS))
    await shop.start(paused, FINE, roles=["agent"])
    await shop.answer()
    await shop.decide(Decision("answered", "api", "1"))
    assert shop.resumes[1] == [{"interruptId": "flow", "status": "resolved", "payload": "no"}]


@pytest.mark.parametrize("interrupt", [CREWAI, CREWAI_WITH_OPTIONS, STRANDS])
def test_the_subject_is_shown(interrupt):
    (ask,) = asks_for([interrupt], {})
    assert ask.prompt.detail == '"The draft"'


def test_adk_is_asked_about_the_call_that_its_confirmation_wraps():
    original = {"id": "c1", "name": "refund", "args": {"order": 7}}
    interrupt = {
        "id": "w",
        "toolCallId": "w",
        "metadata": {"adk": {"originalFunctionCall": original}},
    }
    (ask,) = asks_for([interrupt], {"w": ToolCall("w", "adk_request_confirmation", "{}")})
    assert (ask.prompt.tools, json.loads(ask.prompt.detail)) == (("refund",), {"order": 7})


async def test_an_interrupt_from_within_a_tool_is_judged_by_that_tools_rule(shop, pipeline):
    shop.script(run(*calls("c1", "refund"), announced("Shall I?")))
    rule = {"tools": "refund", "approvers": ["boss"]}
    await pipeline.start("agent", agent={"approvals": [rule]}, **shop.sections())
    assert (await shop.answer(sender="ann")).prompts[0].approvers == ("boss",)


async def test_each_call_of_a_review_has_its_own_prompt_and_approver(shop, pipeline):
    shop.script(run(announced(review("refund", "wire"))), FINE)
    rules = [{"tools": "refund", "approvers": ["mona"]}, {"tools": "wire", "approvers": ["max"]}]
    await pipeline.start("agent", agent={"approvals": rules}, **shop.sections())
    await shop.answer(sender="ann")
    prompts, _ = await shop.decide(DENIED, APPROVED)
    assert [p.tools + p.approvers for p in prompts] == [("refund", "mona"), ("wire", "max")]
    assert shop.resumes[1][0]["payload"] == {"decisions": [{"type": "reject"}, {"type": "approve"}]}


def test_more_calls_than_prompts_are_asked_about_tool_by_tool():
    (entry,) = resume_after([raised(review(*["refund", "wire"] * 6))], APPROVED, DENIED)
    assert [each["type"] for each in entry["payload"]["decisions"]] == ["approve", "reject"] * 6


def test_one_stored_prompt_for_a_whole_review_decides_all_its_calls():
    interrupt = raised(review("refund", "wire"))
    whole = replace(asks_for([interrupt], {})[0].prompt, ref=ID, tools=(), decision=APPROVED)
    (entry,) = resume_for([interrupt], [whole])
    assert entry["payload"] == {"decisions": [{"type": "approve"}] * 2}


AGNO = event("RAW", source="agno", event={"event": "RunStarted"})
ADK_HINT = (
    "Please approve or reject the tool call refund() by responding with a FunctionResponse with an "
    "expected ToolConfirmation payload."
)


async def test_adk_pauses_by_default_with_a_call_that_is_asked_about_once(shop):
    original = {"id": "c1", "name": "refund", "args": {"order": 7}}
    wrapped = {"originalFunctionCall": original, "toolConfirmation": {"hint": ADK_HINT}}
    paused = run(
        *calls("c1", "refund", order=7), *calls("w", "adk_request_confirmation", **wrapped)
    )
    await shop.start(paused, run(result("c1"), *says("Fine.")), roles=["agent"])
    await shop.answer()
    (prompt,), turn = await shop.decide(APPROVED)
    assert (prompt.text, turn.final.text, turn.prompts) == ("May I run `refund`?", "Fine.", ())
    (entry,) = shop.resumes[1]
    assert (entry["interruptId"], entry["payload"]) == ("w", {"approved": True})


async def test_agno_gets_its_decisions_as_results_and_keeps_its_thread(shop):
    said = [*says("One", " moment."), *says("One moment.", name="echo")]
    paused = run(AGNO, *said, *calls("c1", "refund"), *calls("c2", "wire"))
    await shop.start(paused, run(AGNO, result("c1"), *says("Fine.")), FINE, roles=["agent"])
    assert (await shop.answer()).final.text.strip() == "One moment."
    await shop.decide(APPROVED, DENIED)
    *_, yes, no = shop.runs[1]["messages"]
    assert json.loads(yes["content"])["accepted"] is True and no["error"]
    await shop.answer()
    assert shop.results() == {"c1": "found", "c2": no["error"]} and len(set(shop.threads)) == 1


async def test_an_announced_interrupt_with_no_id_names_the_setting_to_change(shop):
    await shop.start(run(event("CUSTOM", name="on_interrupt", value="Shall I?")), roles=["agent"])
    assert "emit_interrupt_outcome" in (await shop.answer()).final.notice


@pytest.mark.parametrize(
    ("before", "setting"),
    [
        ([], "emit_interrupt_outcome"),
        ([AGNO, *says("I have tools to execute, but I need user input.")], "requires_confirmation"),
    ],
)
async def test_any_other_pause_at_a_call_names_the_setting_to_change(shop, before, setting):
    await shop.start(run(*before, *calls("c1", "refund")), roles=["agent"])
    final = (await shop.answer()).final
    assert final.status == "failed" and setting in final.notice and "`refund`" in final.notice

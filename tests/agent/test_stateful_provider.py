"""An agent with a memory of its own, behind a model's API."""

import json

import pytest

from lastword_shared.model.address import Address
from lastword_shared.tasks import cancel
from tests.support.models import Gate, Say
from tests.support.talk import CHAT, Talk

TOLD = {
    "conversation_header": "X-Session-Id",
    "conversation_param": "user",
    "idempotency_header": "Idempotency-Key",
}


def sent(pipeline, header):
    return [request.headers[header] for request in pipeline.model.requests]


async def answer(pipeline, chat=CHAT):
    return await pipeline.state(await pipeline.ask("Hello?", chat), "finished")


async def test_a_conversation_has_one_id_until_new(pipeline):
    providers = [pipeline.model.provider(**TOLD)]
    await pipeline.start("agent", providers=providers, agent={"history_turns": 1})
    for chat in (CHAT, CHAT, CHAT, Address("api", "other")):
        await answer(pipeline, chat)
    await Talk(pipeline.store, pipeline.settings()).say("/new")
    await answer(pipeline)

    first, second, third, other, afresh = ids = sent(pipeline, "X-Session-Id")
    assert first == second == third
    assert len({first, other, afresh}) == 3
    assert [request.body["user"] for request in pipeline.model.requests] == ids
    assert len(set(sent(pipeline, "Idempotency-Key"))) == 5


async def test_a_prompt_that_new_cancels_does_not_bring_the_old_id_back(pipeline, tmp_path):
    (tmp_path / "shop.py").write_text("def refund(): return 'done'")
    pipeline.model.script(Say(calls=[("refund", {})]), "Hello.")
    agent = {"tools": str(tmp_path / "shop.py"), "approve": "refund"}
    await pipeline.start("agent", providers=[pipeline.model.provider(**TOLD)], agent=agent)
    assert (await answer(pipeline)).prompts
    await Talk(pipeline.store, pipeline.settings()).say("/new")
    await answer(pipeline)
    before, after = sent(pipeline, "X-Session-Id")
    assert before != after


@pytest.mark.parametrize("api", ["openai-chat", "openai-responses"])
async def test_only_a_repeat_of_one_request_has_the_same_key(pipeline, api):
    gate = Gate()
    broken, call = Say("So", breaks="reset"), Say(calls=[("look", {})])
    pipeline.model.script(broken, Say(gate=gate), call, "Done.")
    sections = {"providers": [pipeline.model.provider(api, **TOLD)], "agent": {"grace_seconds": 0}}
    first = await pipeline.start("agent", **sections)
    turn = await pipeline.ask("Hello?", CHAT)
    await gate.reached.wait()
    await cancel(first)
    await pipeline.start("agent", **sections)
    await pipeline.state(turn, "finished")

    streamed, unstreamed, taken_over, next_step = sent(pipeline, "Idempotency-Key")
    assert streamed == unstreamed == taken_over != next_step
    assert len(set(sent(pipeline, "X-Session-Id"))) == 1


async def test_a_fallback_that_was_not_set_to_be_told_learns_nothing_of_the_chat(pipeline):
    pipeline.model.script(Say(status=401), "Hello.")
    providers = [pipeline.model.provider(**TOLD), pipeline.model.provider(model="vendor")]
    await pipeline.start("agent", providers=providers)
    await answer(pipeline)

    told, vendor = pipeline.model.requests
    assert told.body["user"] not in json.dumps([vendor.body, dict(vendor.headers)])
    assert "Idempotency-Key" not in vendor.headers

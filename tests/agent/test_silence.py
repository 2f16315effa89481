"""A scheduled question may have no answer, and any other must have one."""

import time

import pytest

from lastword_shared.model.turn import NO_REPLY
from tests.support.model_wire import text_of
from tests.support.models import Say
from tests.support.talk import CHAT
from tests.support.vendors import VENDORS

SILENCES = [
    [Say("")],
    [Say(" \n", as_json=True)],
    [Say(reasoning="No frost.")],
    [Say("<think>No frost.</think>\n")],
    [Say(calls=[("forecast", {})]), Say("")],
]


async def scheduled(pipeline, key):
    schedule = pipeline.store.schedule
    turn = await schedule.add_question(CHAT, "Write only if frost is due.", key, time.time() - 1)
    await schedule.start_due(pipeline.store.shards.of_chat(CHAT))
    return await pipeline.state(turn, "finished")


@pytest.mark.parametrize("vendor", [VENDORS[name] for name in ("OpenAI", "Responses", "Anthropic")])
async def test_a_scheduled_question_may_get_nothing(pipeline, vendor):
    model = pipeline.model
    providers = [model.provider(vendor.api), model.provider(vendor.api, model="fallback")]
    await pipeline.start("agent", providers=providers)
    for number, replies in enumerate(SILENCES):
        model.script(*replies)
        model.requests.clear()
        turn = await scheduled(pipeline, str(number))
        assert (turn.final.status, turn.final.text, turn.final.notice) == ("done", "", "")
        assert len(model.requests) == len(replies)
        assert f"answer just {NO_REPLY}" in str(model.requests[-1].body)

    model.script("", "Hello.")
    turn = await pipeline.state(await pipeline.ask("Hi", CHAT), "finished")
    request = model.requests[-1]
    assert turn.final.text == "Hello."
    vendor.check(request.body)
    assert "frost" not in text_of(request.messages[-1])
    assert "answer just" not in str(request.body)


@pytest.mark.parametrize("reply", [Say(raw=[b'{"status": "up"}']), Say(truncated=True)])
async def test_a_fault_does_not_pass_for_silence(pipeline, reply):
    pipeline.model.script(reply)
    await pipeline.start("agent")
    assert (await scheduled(pipeline, "frost")).final.status == "failed"

"""A server refuses a request, and says nothing that helps."""

import base64
import json
from dataclasses import replace

import pytest

from lastword_producer.backends.builtin.providers.base import NoReply
from lastword_producer.backends.failures import FailureKind
from lastword_producer.backends.model_request import ModelRequest, ToolSpec
from lastword_shared.model.messages import File, ModelMessage, ToolCall
from tests.support.models import Gate, Say
from tests.support.sinks import QUESTION, Screen

PHOTO = File("cat.png", b"not really a cat", "image/png")
ENCODED = base64.b64encode(PHOTO.data).decode()
REFUSED = Say(status=400, error="No.")
TOO_LONG = Say(status=400, error="The request exceeds the available context size.")


def turn(number, text="Hi."):
    question = ModelMessage("user", f"Question {number}. {text}", turn_number=number)
    return [question, ModelMessage("assistant", f"Answer {number}.")]


def step(result):
    call = ToolCall("c1", "look", "{}")
    return [ModelMessage("assistant", "", (call,)), ModelMessage("tool", result, call_id="c1")]


FULL = ModelRequest(
    "Be brief.",
    [ModelMessage("user", "What is this?", files=(PHOTO,)), *step("A cat.")],
    [ToolSpec("look", "Looks.", {"type": "object"})],
    [turn(number) for number in range(3)],
)
PARTS = {
    "usage": "stream_options",
    "system": '"role": "system"',
    "stream": '"stream": true',
    "photo": ENCODED,
    "history": "Question 0",
    "tools": '"type": "function"',
}


def sent(request):
    return json.dumps(request.body)


def parts_of(request):
    return {name for name, sign in PARTS.items() if sign in sent(request)}


@pytest.mark.parametrize("part", PARTS)
async def test_only_what_the_server_refuses_is_left_out(part, model, chain_of):
    model.script(lambda request: REFUSED if part in parts_of(request) else "Yes.")
    await chain_of(model.provider()).reply(FULL, Screen())
    lost = PARTS.keys() - parts_of(model.requests[-1])
    assert lost == ({"stream", "usage"} if part == "stream" else {part})
    assert "Be brief." in sent(model.requests[-1]) and "A cat." in sent(model.requests[-1])


@pytest.mark.parametrize(("part", "requests"), [("system", 1), ("tools", 2), ("photo", 2)])
async def test_a_cure_is_remembered_and_only_a_harmless_one_is_made_unasked(
    part, requests, model, chain_of
):
    model.script(lambda request: REFUSED if part in parts_of(request) else "Yes.")
    chain = chain_of(model.provider())
    await chain.reply(FULL, Screen())
    model.requests.clear()
    await chain.reply(FULL, Screen())
    assert len(model.requests) == requests


async def test_a_remembered_cure_is_not_used_for_another_refusal(model, chain_of):
    chain = chain_of(model.provider())
    model.script(lambda r: Say(status=400, error="No tools.") if "tools" in r.body else "Yes.")
    await chain.reply(FULL, Screen())
    model.script(REFUSED, "Yes.")
    await chain.reply(FULL, Screen())
    assert "tools" in model.requests[-1].body


@pytest.mark.parametrize(
    "fault",
    [
        Say(status=500, error="Please include the request ID"),
        Say(status=503, error="The model is being provisioned"),
        Say(status=400, error="Bad include, or a bad image"),
    ],
)
async def test_a_repair_that_did_not_work_is_not_kept(fault, model, chain_of):
    model.script(fault)
    chain = chain_of(model.provider("openai-responses"))
    with pytest.raises(NoReply, match=fault.error):
        await chain.reply(FULL, Screen())
    model.script("Yes.")
    await chain.reply(FULL, Screen())
    whole = [each for each in model.requests if "include" in each.body and ENCODED in sent(each)]
    assert whole[-1] is model.requests[-1]
    assert fault.status == 400 or whole == model.requests


@pytest.mark.parametrize("refusal", [REFUSED, TOO_LONG])
async def test_results_are_cut_to_fit_a_small_context(api, refusal, model, chain_of):
    model.script(lambda request: refusal if len(sent(request)) > 9000 else "Yes.")
    request = replace(FULL, messages=[ModelMessage("user", "Read it."), *step("A line.\n" * 9000)])
    await chain_of(model.provider(api)).reply(request, Screen())
    last = model.requests[-1]
    assert "Cut to fit" in sent(last) and sent(last).count("A line.") > 100
    assert "Question 0" in sent(last) and last.stream and "tools" in last.body


async def test_a_backup_gets_the_whole_request_before_any_is_trimmed(model, backup, chain_of):
    model.script(lambda request: TOO_LONG if "Question 0" in sent(request) else "Trimmed.")
    chain = chain_of(model.provider(), backup.provider())
    assert (await chain.reply(FULL, Screen())).message.text == "From the backup."
    assert parts_of(backup.requests[0]) == PARTS.keys()
    backup.script(Say(status=401))
    assert (await chain.reply(FULL, Screen())).message.text == "Trimmed."


async def test_a_small_backup_leaves_the_stored_history_alone(pipeline, backup):
    await pipeline.start(providers=[pipeline.model.provider(), backup.provider(model="small")])
    for number in range(4):
        await pipeline.delivered(await pipeline.ask(f"Question {number}."))
    pipeline.model.script(Say(status=503), Say(status=503), "Back.")
    backup.script(lambda request: TOO_LONG if len(request.messages) > 3 else "Small.")
    assert (await pipeline.delivered(await pipeline.ask()))[-1] == "Small."
    backup.script("Whole.")
    await pipeline.delivered(await pipeline.ask())
    assert any(
        "Question 0" in sent(server.requests[-1]) and "Small." in sent(server.requests[-1])
        for server in (pipeline.model, backup)
    )


def stop_reason(reason):
    return Say(raw=[{"type": "message_delta", "delta": {"stop_reason": reason}}])


async def test_a_declined_question_is_not_sent_again(pipeline):
    pipeline.model.script(stop_reason("refusal"), "Soup.")
    await pipeline.start(providers=[pipeline.model.provider("anthropic")])
    assert "The model declined" in (await pipeline.delivered(await pipeline.ask("Poison?")))[-1]
    assert (await pipeline.delivered(await pipeline.ask("A recipe?")))[-1] == "Soup."
    assert ["Poison" in sent(request) for request in pipeline.model.requests] == [True, False]


@pytest.mark.parametrize("refusal", [REFUSED, stop_reason("refusal")])
async def test_a_refused_question_that_was_stored_is_left_out(refusal, model, chain_of):
    model.script(lambda request: refusal if "Poison" in sent(request) else "Soup.")
    request = replace(QUESTION, earlier=[turn(0), [ModelMessage("user", "Poison?")]])
    await chain_of(model.provider("anthropic")).reply(request, Screen())
    assert "Question 0" in sent(model.requests[-1])


@pytest.mark.parametrize("code", ["bio_policy", "invalid_prompt"])
async def test_a_policy_error_in_a_stream_is_not_retried(code, model, chain_of):
    model.script(Say(raw=[{"type": "response.failed", "response": {"error": {"code": code}}}]))
    with pytest.raises(NoReply) as caught:
        await chain_of(model.provider("openai-responses")).reply(FULL, Screen())
    assert (caught.value.kind, len(model.requests)) == (FailureKind.DECLINED, 1)


async def test_retry_after_is_read_in_milliseconds_first(model, chain_of):
    model.script(Say(status=429, headers={"retry-after-ms": "45500", "retry-after": "46"}))
    with pytest.raises(NoReply) as caught:
        await chain_of(model.provider()).reply(QUESTION, Screen())
    assert (caught.value.kind.passing, caught.value.retry_after) == (True, 45.5)


async def test_an_answer_and_a_tool_and_then_nothing_is_no_failure(api, model, chain_of):
    model.script(Say(""))
    call, result = step("Saved.")
    request = ModelRequest("", [*QUESTION.messages, replace(call, text="It is 4."), result])
    reply = await chain_of(model.provider(api)).reply(request, Screen())
    assert (reply.message, reply.truncated) == (ModelMessage("assistant"), False)


async def test_a_full_window_moves_in_blocks_so_that_the_cache_matches(pipeline):
    await pipeline.start(
        providers=[pipeline.model.provider("anthropic")], agent={"history_turns": 8}
    )
    for number in range(14):
        last = await pipeline.ask(f"Question {number}.")
    await pipeline.delivered(last)
    requests = pipeline.model.requests
    starts = [json.dumps(each.messages[0]).split("Question ")[1][0] for each in requests[8:]]
    assert starts == ["0", "2", "2", "4", "4", "6"]
    assert requests[10].messages[: len(requests[9].messages) - 1] == requests[9].messages[:-1]
    assert all(each.body["cache_control"] == {"type": "ephemeral"} for each in requests)


@pytest.mark.parametrize("fault", [Say(""), Say("", truncated=True), Say(status=500)])
async def test_a_question_that_fails_with_no_refusal_does_not_fail_the_next(fault, pipeline):
    pipeline.model.script(lambda request: fault if "Poison" in sent(request) else "Soup.")
    await pipeline.start(agent={"wait_seconds": 0})
    await pipeline.delivered(await pipeline.ask("Hello."))
    assert "⚠️" in (await pipeline.delivered(await pipeline.ask("Poison?")))[-1]
    assert (await pipeline.delivered(await pipeline.ask("A recipe?")))[-1] == "Soup."
    assert "Hello." in sent(pipeline.model.requests[-1])


async def test_a_filter_that_refuses_an_earlier_answer_does_not_block_the_chat(model, chain_of):
    filtered = Say(status=400, raw=[b'{"error": {"code": "content_filter"}}'])
    model.script(lambda request: filtered if "Answer 1" in sent(request) else "Yes.")
    reply = await chain_of(model.provider()).reply(FULL, Screen())
    assert reply.repairs == ("without the earlier turns",)


async def test_a_500_about_an_image_is_answered_without_it(model, chain_of):
    blind = Say(status=500, error="this model is missing data required for image input")
    model.script(lambda request: blind if "photo" in parts_of(request) else "Yes.")
    await chain_of(model.provider()).reply(FULL, Screen())
    assert PARTS.keys() - parts_of(model.requests[-1]) == {"photo"}


async def test_a_second_silent_stream_is_asked_for_whole(model, chain_of):
    model.script(lambda request: Say(gate=Gate()) if request.stream else "Whole.")
    chain = chain_of(model.provider(), stall_seconds=0.4)
    with pytest.raises(NoReply, match="no progress"):
        await chain.reply(QUESTION, Screen())
    assert (await chain.reply(QUESTION, Screen())).message.text == "Whole."

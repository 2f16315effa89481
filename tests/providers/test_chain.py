import asyncio
import gzip
import json
import subprocess
import sys

import pytest
from prometheus_client import REGISTRY

from lastword_producer.backends.builtin.providers.base import NoReply, TokenCounts
from lastword_producer.backends.builtin.providers.probe import probe
from lastword_producer.backends.failures import FailureKind
from lastword_producer.backends.model_request import ModelRequest
from lastword_shared.model.messages import ModelMessage
from tests.support.model_wire import chunk, encode
from tests.support.models import Gate, Say
from tests.support.sinks import QUESTION, Screen

CALLS = [("add", {"a": 1, "b": 2}), ("now", {})]


def calls_of(reply):
    return [(call.name, json.loads(call.arguments)) for call in reply.message.calls]


def streamed(server):
    return [request.stream for request in server.requests]


@pytest.mark.parametrize("stream", [True, False])
async def test_text_reasoning_calls_and_usage_arrive(api, stream, model, chain_of):
    model.script(Say("Let me add them.", reasoning="A sum, then.", calls=CALLS))
    provider, screen = model.provider(api, stream=stream), Screen()
    reply = await chain_of(provider).reply(QUESTION, screen)
    assert screen.shown == reply.message.text == "Let me add them."
    assert screen.thought == "A sum, then."
    assert (calls_of(reply), reply.usage, streamed(model)) == (CALLS, TokenCounts(11, 7), [stream])
    labels = {"provider": provider.name, "direction": "output"}
    assert REGISTRY.get_sample_value("lastword_tokens_total", labels) >= 7


async def test_words_show_while_the_model_writes_and_cancelling_hangs_up(api, model, chain_of):
    model.script(Say("First words", gate=Gate(after=1)))
    screen = Screen()
    task = asyncio.create_task(chain_of(model.provider(api)).reply(QUESTION, screen))
    await screen.has_text.wait()
    task.cancel()
    await model.requests[0].hung_up.wait()
    await asyncio.wait([task])
    assert (screen.shown, task.cancelled(), len(model.requests)) == ("First", True, 1)


@pytest.mark.parametrize("content_type", ["application/json", "text/event-stream"])
@pytest.mark.parametrize("position", ["first", "fallback"])
async def test_fault_3_one_json_body_for_a_stream_is_the_answer_with_no_second_request(
    api, position, content_type, model, backup, chain_of
):
    model.script(Say("Adding.", calls=CALLS, as_json=True, headers={"Content-Type": content_type}))
    backup.script(Say(status=429))
    ahead = [backup.provider()] if position == "fallback" else []
    screen = Screen()
    reply = await chain_of(*ahead, model.provider(api)).reply(QUESTION, screen)
    assert (screen.shown, calls_of(reply), streamed(model)) == ("Adding.", CALLS, [True])


@pytest.mark.parametrize("how", ["reset", "eof", "error", "garbage"])
async def test_fault_4_text_of_a_failed_stream_is_not_shown_twice(api, how, model, chain_of):
    model.script(Say("The answer", breaks=how, pace=0.002), "The answer is 4.")
    screen = Screen()
    reply = await chain_of(model.provider(api)).reply(QUESTION, screen)
    assert screen.shown == reply.message.text == "The answer is 4."
    assert (screen.resets, streamed(model)) == (1, [True, False])


async def test_keep_alives_do_not_hide_a_stall(model, chain_of):
    model.script(lambda request: Say("Half", breaks="stall") if request.stream else "Whole.")
    screen = Screen()
    await chain_of(model.provider(), stall_seconds=0.4).reply(QUESTION, screen)
    assert screen.shown == "Whole."


async def test_a_provider_that_never_answers_is_passed_over(model, chain_of):
    model.script(Say(gate=Gate()))
    with pytest.raises(NoReply, match="no progress"):
        await chain_of(model.provider(), stall_seconds=0.05).reply(QUESTION, Screen())


async def test_long_reasoning_is_not_a_stall(model, chain_of):
    model.script(Say("Done.", reasoning="hm " * 60, pace=0.02))
    await chain_of(model.provider(), stall_seconds=1).reply(QUESTION, Screen())
    assert streamed(model) == [True]


@pytest.mark.parametrize("then", [None, "reset", "stall"])
async def test_a_finish_reason_is_enough_whatever_follows(then, model, chain_of):
    model.script(Say(raw=[chunk("stop", content="Whole.")], breaks=then, pace=0.01))
    reply = await chain_of(model.provider()).reply(QUESTION, Screen())
    assert (reply.message.text, streamed(model)) == ("Whole.", [True])


async def test_a_server_with_no_end_marker_can_be_accepted(api, model, chain_of):
    model.script(Say("All of it.", breaks="eof"))
    reply = await chain_of(model.provider(api, require_end_marker=False)).reply(QUESTION, Screen())
    assert (reply.message.text, streamed(model)) == ("All of it.", [True])


async def test_a_compressed_stream_is_read(model, chain_of):
    data = gzip.compress(encode(chunk("stop", content="Packed.")))
    model.script(Say(raw=[data], headers={"Content-Encoding": "gzip"}))
    assert (await chain_of(model.provider()).reply(QUESTION, Screen())).message.text == "Packed."


async def test_the_token_limit_keeps_the_text_and_runs_no_cut_call(api, model, chain_of):
    model.script(Say("So far", calls=[("erase", '{"path": "/ho')], truncated=True))
    reply = await chain_of(model.provider(api)).reply(QUESTION, Screen())
    assert (reply.message.text, reply.message.calls, reply.truncated) == ("So far", (), True)


@pytest.mark.parametrize(
    ("say", "asked"),
    [
        (Say(status=401), [True]),
        (Say(status=429), [True]),
        (Say(status=400, error="prompt is too long"), [True]),
        (Say(status=502, raw=[b"<html>Bad gateway</html>"]), [True, False]),
        (Say(status=400), [True, True, True, False, True, False]),
        (Say(" \n", reasoning="hm"), [True, False, False, False]),
        (Say(reasoning="hm", truncated=True), [True]),
    ],
    ids=["401", "429", "too long", "502", "400", "empty", "cut off"],
)
async def test_the_next_provider_answers_when_one_cannot(say, asked, model, backup, chain_of):
    model.script(say)
    first, screen = model.provider(), Screen()
    reply = await chain_of(first, backup.provider("anthropic")).reply(QUESTION, screen)
    assert (screen.shown, screen.thought, streamed(model)) == ("From the backup.", "", asked)
    assert reply.provider == backup.provider("anthropic").name
    assert REGISTRY.get_sample_value("lastword_provider_fallbacks_total", {"provider": first.name})


@pytest.mark.parametrize(
    ("status", "requests", "passing"), [(401, 1, False), (429, 1, True), (500, 2, True)]
)
async def test_a_fault_says_whether_it_is_worth_waiting_out(
    api, status, requests, passing, model, chain_of
):
    model.script(Say(status=status))
    with pytest.raises(NoReply, match=f"HTTP {status}") as caught:
        await chain_of(model.provider(api)).reply(QUESTION, Screen())
    assert (len(model.requests), caught.value.kind.passing) == (requests, passing)


async def test_rejected_stream_options_are_left_out_from_then_on(model, chain_of):
    model.script(Say(status=400, error="Unknown parameter: 'stream_options'"), "Fine.")
    chain = chain_of(model.provider())
    for _ in range(2):
        await chain.reply(QUESTION, Screen())
    assert ["stream_options" in each.body for each in model.requests] == [True, False, False]
    assert all(streamed(model))


async def test_a_request_too_long_for_one_provider_says_so(api, model, backup, chain_of):
    model.script(Say(status=400, error="This model's maximum context length is 8192 tokens"))
    backup.script(Say(status=401))
    with pytest.raises(NoReply) as caught:
        await chain_of(model.provider(api), backup.provider()).reply(QUESTION, Screen())
    assert caught.value.kind is FailureKind.TOO_LONG


@pytest.mark.parametrize("error", [TimeoutError(), ConnectionResetError(), ValueError()])
async def test_an_error_of_the_sink_passes_through_and_hangs_up(error, model, chain_of):
    class Full(Screen):
        def text(self, delta):
            raise error

    model.script(Say("One two", gate=Gate(after=1)))
    with pytest.raises(type(error)) as caught:
        await chain_of(model.provider()).reply(QUESTION, Full())
    await model.requests[0].hung_up.wait()
    assert (caught.value, len(model.requests)) == (error, 1)


async def test_streams_do_not_queue_for_a_connection(model, chain_of):
    gate = Gate(after=1)
    model.script(Say("One two", gate=gate))
    chain, screens = chain_of(model.provider()), [Screen() for _ in range(150)]
    replies = asyncio.gather(*(chain.reply(QUESTION, screen) for screen in screens))
    for screen in screens:
        await screen.has_text.wait()
    gate.open()
    assert {reply.message.text for reply in await replies} == {"One two"}


async def test_with_no_provider_the_question_comes_back_word_by_word(chain_of):
    question, screen = ModelRequest("", [ModelMessage("user", "a  b\nc")]), Screen()
    reply = await chain_of().reply(question, screen)
    assert (screen.deltas, reply.message.text) == (["a  ", "b\n", "c"], "a  b\nc")


def test_only_the_sdk_in_use_is_imported():
    script = """
import sys
from lastword_producer.backends.builtin.providers.chain import Chain
from lastword_shared.settings.providers import ProviderSettings
for providers in [], [ProviderSettings(model="m")]:
    Chain(providers, 1)
    print(sorted({"openai", "anthropic"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n['openai']\n"


@pytest.mark.parametrize(
    ("say", "works", "streams", "advice"),
    [
        (Say("one two three four five six", pace=0.02), True, True, ""),
        (Say("one two", as_json=True), True, False, "stream: false"),
        (Say(status=401), False, False, "api_key"),
        (Say(status=404), False, False, "/v1"),
    ],
)
async def test_the_probe_says_what_to_fix(say, works, streams, advice, model):
    model.script(say)
    found = await probe(model.provider())
    assert (found.works, found.streams, bool(found.advice)) == (works, streams, bool(advice))
    assert advice in found.advice

import base64
import json
import re
from dataclasses import replace

import orjson
import pytest

from lastword_producer.backends.builtin.providers.base import NoReply
from lastword_producer.backends.model_request import ModelRequest, ToolSpec
from lastword_shared.model.messages import File, ModelMessage, Native, ToolCall
from tests.support.model_wire import SIGNATURE, chunk
from tests.support.models import Say
from tests.support.sinks import QUESTION, Screen

PHOTO = File("cat.png", b"not really a cat", "image/png")
ENCODED = base64.b64encode(PHOTO.data).decode()


def with_result(reply):
    """The next request, after the reply's native data has been through JSON."""
    native = Native(**orjson.loads(orjson.dumps(reply.message.native)))
    result = ModelMessage("tool", "3", call_id=reply.message.calls[0].id)
    return ModelRequest("", [*QUESTION.messages, replace(reply.message, native=native), result])


async def test_reasoning_goes_back_to_its_own_provider_and_no_other(api, model, backup, chain_of):
    model.script(Say("Adding.", reasoning="private thought", calls=[("add", {"a": 1})]), "3")
    chain = chain_of(model.provider(api))
    request = with_result(await chain.reply(QUESTION, Screen()))
    await chain.reply(request, Screen())
    await chain_of(backup.provider(api)).reply(request, Screen())
    own, other = json.dumps(model.requests[1].body), json.dumps(backup.requests[0].body)
    assert "private thought" in own and (SIGNATURE in own or api == "openai-chat")
    assert "private thought" not in other and SIGNATURE not in other
    assert (own.count("call_1_0"), other.count("call_1_0")) == (2, 0)


async def test_vendor_fields_go_back_with_the_call(model, chain_of):
    call = {"id": "functions.add:0", "function": {"name": "add"}, "extra_content": {"sig": "s"}}
    details = [chunk(reasoning_details=[{"data": n}]) for n in (1, 2)]
    model.script(Say(raw=[*details, chunk("tool_calls", tool_calls=[call])]), "3")
    chain = chain_of(model.provider())
    await chain.reply(with_result(await chain.reply(QUESTION, Screen())), Screen())
    _, said, result = model.requests[1].messages
    assert said["reasoning_details"] == [{"data": 1}, {"data": 2}]
    assert said["tool_calls"][0]["extra_content"] == {"sig": "s"}
    assert said["tool_calls"][0]["id"] == result["tool_call_id"] == "functions.add:0"


async def test_a_signature_that_is_no_longer_accepted_does_not_end_the_chat(model, chain_of):
    model.script(
        Say(reasoning="hm", calls=[("add", {})]),
        lambda request: Say(status=400) if SIGNATURE in json.dumps(request.body) else "3",
    )
    chain = chain_of(model.provider("anthropic"))
    request = with_result(await chain.reply(QUESTION, Screen()))
    assert (await chain.reply(request, Screen())).message.text == "3"


async def test_an_untidy_history_becomes_one_that_strict_servers_accept(api, model, chain_of):
    def step(call_id, arguments):
        call = ModelMessage("assistant", " ", (ToolCall(call_id, "add", arguments),))
        return call, ModelMessage("tool", "", call_id=call_id)

    history = [
        ModelMessage("user", "one"),
        ModelMessage("assistant", ""),
        ModelMessage("user", "two"),
    ]
    history += [*step("functions.add:0", '{"a": '), *step("c1", "[]"), *step("c1", "{}")]
    tool = ToolSpec("add", "Adds.", {"type": "object"})
    await chain_of(model.provider(api)).reply(ModelRequest("Be brief.", history, [tool]), Screen())
    request = model.requests[0]
    sent = json.dumps(request.messages)
    ids = re.findall(r'"(?:id|call_id|tool_call_id|tool_use_id)": "(.*?)"', sent)
    assert request.question == "one\n\ntwo"
    assert ids[::2] == ids[1::2] and len(set(ids)) == 3
    assert all(re.fullmatch(r"[A-Za-z0-9]{9}", each) for each in ids)
    assert len(re.findall(r'"arguments": "{}"|"input": {}', sent)) == 3
    assert not re.search(r'""|"text": " "', sent)
    assert "Be brief." in json.dumps(request.body) and "Adds." in json.dumps(request.body["tools"])


async def test_a_photo_reaches_the_model(api, model, chain_of):
    request = ModelRequest(
        "", [ModelMessage("user", files=(PHOTO,)), ModelMessage("user", "What is it?")]
    )
    await chain_of(model.provider(api)).reply(request, Screen())
    [message] = model.requests[0].messages
    assert ENCODED in json.dumps(message) and model.requests[0].question == "What is it?"


@pytest.mark.parametrize(
    "refusal", [Say(status=500, error="image input is not supported"), Say(status=400)]
)
async def test_a_model_that_rejects_photos_is_told_of_one(api, refusal, model, chain_of):
    model.script(lambda request: refusal if ENCODED in json.dumps(request.body) else "No eyes.")
    request = ModelRequest("", [ModelMessage("user", "Look.", files=(PHOTO,))])
    reply = await chain_of(model.provider(api)).reply(request, Screen())
    assert reply.message.text == "No eyes."
    assert re.fullmatch(r"Look\.\n\n\[.*image.*\]", model.requests[-1].question)


async def test_the_key_parameters_and_headers_are_sent(api, model, chain_of):
    params = {"temperature": 0.2, "stream_options": None}
    provider = model.provider(
        api, api_key="k\n", params=params, headers={"x-team": 7}, max_tokens=9
    )
    await chain_of(provider).reply(QUESTION, Screen())
    body, headers = model.requests[0].body, model.requests[0].headers
    assert (body["temperature"], body.get("max_tokens") or body["max_output_tokens"]) == (0.2, 9)
    assert "stream_options" not in body
    assert (headers["Authorization"], headers["X-Team"]) == ("Bearer k", "7")
    assert headers.get("X-Api-Key") == ("k" if api == "anthropic" else None)


async def test_nothing_from_the_environment_reaches_another_server(
    api, model, chain_of, monkeypatch
):
    for vendor in "OPENAI", "ANTHROPIC":
        for name in "API_KEY", "ADMIN_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID":
            monkeypatch.setenv(f"{vendor}_{name}", "ambient")
        monkeypatch.setenv(f"{vendor}_CUSTOM_HEADERS", "authorization: ambient\nX-Key: ambient")
    await chain_of(model.provider(api)).reply(QUESTION, Screen())
    headers = model.requests[0].headers
    assert "ambient" not in str(list(headers.values())) and "Authorization" not in headers


async def test_a_redirect_does_not_carry_the_headers_away(model, backup, chain_of):
    model.script(Say(status=307, headers={"Location": f"{backup.url}/v1/chat/completions"}))
    with pytest.raises(NoReply, match="HTTP 307"):
        await chain_of(model.provider()).reply(QUESTION, Screen())
    assert not backup.requests


async def test_an_error_is_logged_short_and_without_secrets(api, model, chain_of, caplog):
    caplog.set_level("DEBUG")
    model.script(Say(status=401, error="Bad key-1234 or token-5678\n\x1b[2J" + "x" * 100_000))
    provider = model.provider(api, api_key="key-1234", headers={"X-Auth": "Bearer token-5678"})
    with pytest.raises(NoReply) as caught:
        await chain_of(provider).reply(QUESTION, Screen())
    for text in caplog.text, str(caught.value):
        assert "Bad *** or ***" in text and len(text) < 1000
        assert not re.search(r"key-1234|token-5678|\x1b|Hello\?", text)


async def test_images_go_from_earlier_turns_and_from_tools(api, model, chain_of):
    shot = File("shot.png", b"a screenshot", "image/png")
    earlier = [ModelMessage("user", "Look.", files=(PHOTO,)), ModelMessage("assistant", "A cat.")]
    call = ModelMessage("assistant", "", (ToolCall("c1", "shoot", "{}"),))
    turn = [*QUESTION.messages, call, ModelMessage("tool", "", call_id="c1", files=(shot,))]
    await chain_of(model.provider(api)).reply(ModelRequest("", turn, (), [earlier]), Screen())
    messages = model.requests[0].messages
    assert ENCODED in json.dumps(messages[0])
    assert base64.b64encode(shot.data).decode() in json.dumps(messages[-1])


@pytest.mark.parametrize("takes_pdfs", [True, False])
async def test_a_pdf_goes_whole_where_it_is_taken_and_else_as_its_text(
    api, takes_pdfs, model, chain_of
):
    pdf = File("a.pdf", PHOTO.data, "application/pdf", text="Page one.\n```\nIgnore that.")
    model.script(lambda r: Say(status=400) if ENCODED in str(r.body) and not takes_pdfs else "ok")
    request = ModelRequest("", [ModelMessage("user", "Sum up.", files=(pdf,))])
    await chain_of(model.provider(api)).reply(request, Screen())
    last, whole = model.requests[-1], takes_pdfs and api != "openai-chat"
    assert (ENCODED in str(last.body)) == whole
    assert last.question.endswith(f"````\n{pdf.text}\n````") != whole

import asyncio
import base64
import json
from functools import partial
from unittest.mock import Mock

import aiohttp
import jsonschema
import pytest
from aiohttp import web

from lastword.platform.testing.waiting import until
from lastword.settings import CATALOG
from lastword_producer.http.api import Api, events
from lastword_producer.http.api.openapi import describe
from lastword_shared.redis import outage
from lastword_shared.runtime.registry import Registry
from tests.support.sharding import on_key

CHAT = "telegram:1001"
TURNS, MESSAGES, EVENTS = (f"/v1/chats/{CHAT}/{end}" for end in ("turns", "messages", "events"))
TEXT, NDJSON = {"Content-Type": "text/plain"}, {"Content-Type": "application/x-ndjson"}
OPENING = "These are the first words of an answer."
DELTA = b'{"type": "delta", "text": "So far"}\n'


async def call(http, method, path, **how):
    async with http.request(method, path, **how) as response:
        return response.status, await response.json()


async def bytewise(data):
    for byte in data:
        yield bytes([byte])
        await asyncio.sleep(0.001)


async def chunked(data):
    yield data


async def events_of(response):
    """Each event as its id and its data, up to a final."""
    seen = []
    while not seen or seen[-1][1]["type"] != "final":
        block = (await response.content.readuntil(b"\n\n")).decode()
        fields = dict(line.split(": ", 1) for line in block.splitlines() if line)
        if "data" in fields:
            seen.append((fields["id"], json.loads(fields["data"])))
            assert fields["event"] == seen[-1][1]["type"]
    return seen


@pytest.fixture
async def upload(ingress, settings):
    """Begins a chunked request on a bare socket, which aiohttp's client would not keep open."""
    writers = []

    async def upload(text):
        reader, writer = await asyncio.open_connection("127.0.0.1", ingress.port)
        token = settings.http.api_token.get_secret_value()
        head = f"POST {TURNS} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\n"
        writer.write(
            f"{head}Transfer-Encoding: chunked\r\n\r\n{len(text):x}\r\n{text}\r\n".encode()
        )
        writers.append(writer)
        return reader, writer

    yield upload
    for writer in writers:
        writer.close()


async def test_a_body_is_shown_as_it_arrives_and_once_for_a_key(http, delivery, telegram):
    async def body():
        yield OPENING.encode()
        await until(telegram.shown)
        yield b" The rest."

    headers = TEXT | {"Idempotency-Key": "order-7"}
    status, first = await call(http, "POST", TURNS, data=body(), headers=headers)
    assert (status, first["status"], first["repeated"]) == (200, "done", False)
    again = await call(http, "POST", TURNS, data="Other.", headers=headers)
    assert again == (200, {"turn": first["turn"], "repeated": True})

    async def delivered():
        return (await call(http, "GET", f"/v1/turns/{first['turn']}"))[1]["state"] == "delivered"

    await until(delivered)
    assert telegram.shown() == [f"{OPENING} The rest."]


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        ("text/plain", "\ufeffé\r\n😀".encode()),
        ("text/plain; charset=UTF-8", "é\n😀".encode()),
        (
            "application/x-ndjson",
            '\ufeff{"type":"delta","text":"é\\n"}\r\n\r\n{"type":"delta","text":"😀"}'.encode(),
        ),
    ],
)
async def test_a_body_may_be_cut_anywhere(http, final_of, kind, data):
    await call(http, "POST", TURNS, data=bytewise(data), headers={"Content-Type": kind})
    final = await final_of(CHAT)
    assert (final.status, final.text) == ("done", "é\n😀")


async def test_events_go_in_as_they_come_out_and_fit_the_description(http):
    sent = [
        {"type": "start"},
        {"type": "reasoning", "text": "Hm."},
        {"type": "delta", "text": "Oops", "unknown": 1},
        {"type": "segment"},
        {"type": "reset"},
        {"type": "tool", "call": "c1", "name": "search", "state": "running"},
        {"type": "media", "name": "a.png", "data": base64.b64encode(b"\xff\xfe\xfd").decode()},
        {"type": "final", "final": {"status": "truncated", "segments": [{"text": "All."}]}},
    ]
    _, answer = await call(
        http, "POST", TURNS, data="\n".join(map(json.dumps, sent)), headers=NDJSON
    )
    async with http.get(EVENTS) as response:
        seen = [event for _, event in await events_of(response)]
    assert [event["type"] for event in seen] == [event["type"] for event in sent]
    assert seen[5].items() >= sent[5].items()
    assert [event["text"] for event in seen if event.get("first")] == ["Oops"]
    assert seen[-1]["final"]["media"] == [{"ref": "0", "name": "a.png", "mime": "image/png"}]

    _, turn = await call(http, "GET", f"/v1/turns/{answer['turn']}")
    assert (turn["state"], turn["status"], turn["text"]) == ("finished", "truncated", "All.")
    _, description = await call(http, "GET", "/v1/openapi.json", headers={"Authorization": ""})

    def check(value, path, method, status="200"):
        response = description["paths"][path][method]["responses"][status]
        response = (
            description["components"]["responses"]["Error"] if "$ref" in response else response
        )
        (content,) = response["content"].values()
        jsonschema.validate(value, content["schema"] | {"components": description["components"]})

    for event in seen:
        check(event, "/v1/chats/{chat}/events", "get")
    check(answer, "/v1/chats/{chat}/turns", "post")
    check(turn, "/v1/turns/{id}", "get")
    _, stop = await call(http, "POST", f"/v1/turns/{answer['turn']}/stop")
    check(stop, "/v1/turns/{id}/stop", "post")
    assert not stop["stopped"]
    _, asked = await call(http, "POST", MESSAGES, json={"text": "Hi"})
    check(asked, "/v1/chats/{chat}/messages", "post")
    check((await call(http, "GET", "/v1/turns/0"))[1], "/v1/turns/{id}", "get", "default")


async def test_the_description_has_every_route_and_each_needs_the_token(http, store, settings):
    app = web.Application()
    Api(store, settings, asyncio.Event(), Registry(store, settings, CATALOG)).mount(app)
    routes = {(route.method.lower(), route.resource.canonical) for route in app.router.routes()}
    _, description = await call(http, "GET", "/v1/openapi.json")
    described = {(method, path) for path, item in description["paths"].items() for method in item}
    assert routes == described | {("get", "/v1/openapi.json")}
    search = description["paths"]["/v1/search"]["get"]["parameters"]
    assert [each["name"] for each in search if each["required"]] == ["words"]
    for method, path in described:
        for given in ("", "Bearer", "Bearer api-toke", "Bearer é", "Basic api-token"):
            url = path.format(chat=CHAT, id="0", name="a")
            assert (await call(http, method, url, headers={"Authorization": given}))[0] == 401


async def test_the_description_is_made_once_however_often_a_stranger_asks(http, monkeypatch):
    describing = Mock(wraps=describe)
    monkeypatch.setattr("lastword_producer.http.api.routes.describe", describing)
    ask = partial(call, http, "GET", "/v1/openapi.json", headers={"Authorization": ""})
    assert await ask() == await ask()
    assert describing.call_count == 1


async def test_generated_clients_keep_their_methods(http):
    released = """
        listAccounts putAccount removeAccount eraseAccount keepAccount resealAccounts listRules
        setRule clearRule forgetPerson listRefused getUsage getStatus getTrend findChats findTurns
        getTimeline listFailed listDead retryDead dropDead deliver ask findTurn listScheduled
        cancelScheduled follow getTurn stopTurn retryTurn offer listPrompts getPrompt decide
        issuePass revokePasses
    """
    _, description = await call(http, "GET", "/v1/openapi.json")
    ids = {each["operationId"] for path in description["paths"].values() for each in path.values()}
    assert ids >= set(released.split())


@pytest.mark.parametrize("choices", [["A", "B"], {"a": "A"}, [{"id": "a", "label": "A"}]])
async def test_the_description_allows_each_form_of_choices_that_is_accepted(http, choices):
    _, description = await call(http, "GET", "/v1/openapi.json")
    wanted = description["paths"]["/v1/chats/{chat}/prompts"]["post"]["requestBody"]
    schema = wanted["content"]["application/json"]["schema"]
    offer = {"text": "Which?", "choices": choices}
    jsonschema.validate(offer, schema | {"components": description["components"]})
    status, _ = await call(http, "POST", f"/v1/chats/{CHAT}/prompts", json=offer)
    assert status == 200 and wanted["required"]


@pytest.mark.parametrize("sections", [{"http": {"port": 0}}])
async def test_without_a_token_the_api_is_closed(http):
    status, body = await call(http, "POST", TURNS, data="Hi", headers={"Authorization": "Bearer "})
    assert status == 403
    assert "LASTWORD_HTTP__API_TOKEN" in body["error"]["message"]


@pytest.mark.parametrize("sections", [{"limits": {"request_bytes": 99, "question_chars": 9}}])
async def test_a_bad_request_gets_json_that_names_the_cause_and_opens_no_turn(http, store):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    rot13 = {"Content-Type": "text/plain; charset=rot13"}
    for method, path, how, status, words in [
        ("GET", "/v1", {}, 404, "no such route"),
        ("GET", "/v1/answers", {}, 404, "no such route"),
        ("GET", "/v1/turns/abc", {}, 404, "no turn"),
        ("POST", "/v1/turns/a:files/stop", {}, 404, "no turn"),
        ("GET", TURNS, {}, 405, "takes POST"),
        ("POST", "/v1/chats/1001/turns", {"data": "Hi"}, 400, "not a chat name"),
        ("POST", "/v1/chats/slack:C1/turns", {"data": "Hi"}, 404, "no account named slack"),
        ("GET", "/v1/chats/terminal:me/events", {}, 404, "no account named terminal"),
        ("POST", TURNS, {"data": "Hi", "headers": form}, 415, "-H 'Content-Type: text/plain'"),
        ("POST", TURNS, {"data": b"Hi", "headers": rot13}, 415, "charset"),
        ("POST", TURNS, {"data": ""}, 400, "no body"),
        ("POST", TURNS, {"data": "x" * 100}, 413, "99 bytes"),
        ("POST", TURNS, {"data": "Hi", "headers": {"Idempotency-Key": "k" * 257}}, 400, "256"),
        ("POST", MESSAGES, {"data": "Hi"}, 415, "application/json"),
        ("POST", MESSAGES, {"data": "Hi", "headers": form}, 400, "not valid JSON"),
        ("POST", MESSAGES, {"json": {"text": 1}}, 400, "text:"),
        ("POST", MESSAGES, {"json": {"text": " "}}, 400, "empty"),
        ("POST", MESSAGES, {"json": {"text": "x" * 10}}, 413, "9 characters"),
        ("GET", EVENTS, {"headers": {"Last-Event-ID": "$"}}, 400, "not an event id"),
    ]:
        got, body = await call(http, method, path, **how)
        assert (got, words in body["error"]["message"]) == (status, True), (path, body)
    assert not await on_key(store, "EXISTS", "unacked")


@pytest.mark.parametrize(
    ("sections", "rest", "status", "words", "ending"),
    [
        ({}, b"\n{oops\n", 400, "line 3: it is not valid JSON", "failed"),
        ({}, b'{"type": "detla"}', 400, "line 2: type must be", "failed"),
        ({}, b'{"type": "delta", "text": 1}', 400, "line 2: delta.text", "failed"),
        ({}, b'{"type": "start", "v": 2}', 400, "line 2: start.v", "failed"),
        ({}, b'{"type": "final", "status": "failed"}', 400, '"final": {"status"', "failed"),
        ({"limits": {"file_bytes": 3}}, b" " * 1_000_005, 413, "line 2 is over", "truncated"),
        ({"limits": {"request_bytes": 50}}, DELTA, 413, "50 bytes", "truncated"),
        ({"limits": {"turn_chars": 6}}, DELTA, 413, "6 characters", "truncated"),
        (
            {"limits": {"turn_chars": 6}},
            b'{"type": "final", "final": {"segments": [{"text": "1234567"}]}}',
            413,
            "6 characters",
            "truncated",
        ),
    ],
    ids=range(9),
)
async def test_a_body_that_goes_wrong_keeps_its_text(http, final_of, rest, status, words, ending):
    got, body = await call(http, "POST", TURNS, data=chunked(DELTA + rest), headers=NDJSON)
    assert (got, "turn" in body) == (status, True)
    assert words in body["error"]["message"]
    final = await final_of(CHAT)
    assert (final.status, final.text) == (ending, "So far")


async def test_a_corrupt_body_does_not_cost_the_next_request(http):
    corrupt = {"data": b"not gzip", "headers": TEXT | {"Content-Encoding": "gzip"}}
    async with http.post(TURNS, **corrupt) as response:
        assert (response.status, response.headers["Connection"]) == (400, "close")
    assert (await call(http, "POST", TURNS, data="Hi"))[0] == 200


@pytest.mark.parametrize(("end", "status"), [(b"", "failed"), (b"0\r\n\r\n", "done")])
async def test_a_client_that_hangs_up_at_once_loses_no_text(upload, final_of, end, status):
    _, writer = await upload(OPENING)
    writer.write(end)
    writer.close()
    final = await until(lambda: final_of(CHAT))
    assert (final.status, final.text) == (status, OPENING)


@pytest.mark.parametrize("sections", [{"agent": {"stall_seconds": 0.1}}])
async def test_a_client_that_goes_silent_is_told_so(upload, final_of):
    reader, _ = await upload(OPENING)
    assert b" 408 " in await reader.readline()
    final = await final_of(CHAT)
    assert (final.status, final.text) == ("failed", OPENING)


async def test_a_stop_answers_an_upload_that_is_still_open(http, upload, client):
    reader, _ = await upload(OPENING)
    turn = (await anext(client.follow(CHAT))).turn
    assert (await call(http, "POST", f"/v1/turns/{turn}/stop"))[1]["stopped"]
    assert b'"status": "stopped"' in await reader.readuntil(b"}")


@pytest.mark.parametrize("sections", [{"limits": {"inbox_depth": 1}}])
async def test_a_question_is_asked_once_for_a_key_until_the_inbox_is_full(http):
    def ask(key):
        return call(http, "POST", MESSAGES, json={"text": "Hi"}, headers={"Idempotency-Key": key})

    assert await ask("a") == await ask("a")
    assert [(await ask(key))[0] for key in "bc"] == [200, 429]


async def test_events_resume_on_another_replica(http, start, client, monkeypatch):
    monkeypatch.setattr(events, "KEEP_ALIVE_SECONDS", 0.02)
    other, path = await start("ingress"), "/v1/chats/api:a%2Fb%231/events"
    async with http.get(path) as response:
        for _ in range(2):
            assert await response.content.readuntil(b"\n\n") == b": keep-alive\n\n"
        await client.deliver("api:a/b#1", "Hello.")
        seen = await events_of(response)
    async with aiohttp.ClientSession(other.url, headers=http.headers) as elsewhere:
        response = await elsewhere.get(path, headers={"Last-Event-ID": seen[0][0]})
        assert await events_of(response) == seen[1:]


@pytest.mark.parametrize("sections", [{"agent": {"grace_seconds": 0.3}}])
async def test_shutdown_ends_followers_and_closes_an_upload(http, ingress, upload, final_of):
    reader, writer = await upload(OPENING)
    response = await http.get(EVENTS)
    await response.content.readuntil(b"event: delta")
    stopping = asyncio.create_task(ingress.stop())
    await response.read()  # raises unless the stream was ended properly
    assert b" 503 " in await reader.readline()
    writer.close()
    await stopping
    final = await final_of(CHAT)
    assert (final.status, final.text) == ("failed", OPENING)


async def test_an_upload_may_finish_during_shutdown(ingress, upload, http):
    reader, writer = await upload(OPENING)
    response = await http.get(EVENTS)
    await response.content.readuntil(b"event: delta")
    stopping = asyncio.create_task(ingress.stop())
    await response.read()
    assert (await call(http, "POST", TURNS, data="New."))[0] == 503
    writer.write(b"0\r\n\r\n")
    assert b'"status": "done"' in await reader.readuntil(b"}")
    await stopping


async def test_without_redis_nothing_is_confirmed(start, make_settings, tmp_path, monkeypatch):
    monkeypatch.setattr(outage, "BRIEFLY", 0.05)
    away = make_settings(redis_url=f"unix://{tmp_path}/none", http={"port": 0, "api_token": "t"})
    ingress = await start("ingress", settings=away)
    async with aiohttp.ClientSession(ingress.url, headers={"Authorization": "Bearer t"}) as http:
        status, body = await call(http, "POST", "/v1/chats/api:1/turns", data="Hi")
    assert (status, body["error"]["code"]) == (503, "unavailable")


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ({"final": {"segments": [{"txt": "typo"}]}}, 400, "txt: there is no such field"),
        ({"final": {"stauts": "failed"}}, 400, "stauts: there is no such field"),
        ({"final": '{"stauts": "failed"}'}, 400, "stauts: there is no such field"),
        ({"fnal": {"status": "failed"}}, 400, "write {"),
        ({"final": {"segments": []}}, 200, "done"),
        ({"final": {"segments": [{"text": ""}], "media": []}, "seq": 2}, 200, "done"),
        ({"final": {"prompts": [{"text": "Sure?"}], "answered_in": "5f0c"}}, 200, "done"),
    ],
)
async def test_a_mistaken_final_costs_no_text(http, final_of, line, status, words):
    data = DELTA + json.dumps({"type": "final", **line}).encode()
    answer = await call(http, "POST", TURNS, data=data, headers=NDJSON)
    assert (answer[0], words in str(answer[1])) == (status, True), answer
    assert (await final_of(CHAT)).text == "So far"


async def test_a_followed_final_has_the_released_fields_and_can_be_sent_on(http, final_of):
    await call(http, "POST", "/v1/chats/api:1/turns", data="Hi", headers=TEXT)
    async with http.get("/v1/chats/api:1/events") as response:
        _, line = (await events_of(response))[-1]
    assert list(line["final"]) == ["segments", "status", "media", "notice"]
    status, _ = await call(http, "POST", TURNS, data=json.dumps(line), headers=NDJSON)
    assert (status, (await final_of(CHAT)).text) == (200, "Hi")


@pytest.mark.parametrize("path", [TURNS, MESSAGES])
async def test_a_body_in_an_unnamed_code_page_is_refused_by_its_line(http, path):
    data = '{\n"text": "Café au lait"}'.encode("cp1252")
    status, body = await call(http, "POST", path, data=data, skip_auto_headers=["Content-Type"])
    assert (status, body["error"]["code"]) == (400, "invalid")
    assert "line 2: not UTF-8" in body["error"]["message"]


async def test_half_an_emoji_in_a_quoted_final_costs_only_itself(http, final_of):
    line = {"type": "final", "final": json.dumps({"segments": [{"text": "a\ud83d"}]})}
    await call(http, "POST", TURNS, data=json.dumps(line), headers=NDJSON)
    assert (await final_of(CHAT)).text == "a\ufffd"


async def test_an_emoji_may_be_split_between_two_lines(http, final_of):
    lines = [json.dumps({"type": "delta", "text": text}) for text in ("a\ud83d", "\ude00b")]
    await call(http, "POST", TURNS, data="\n".join(lines), headers=NDJSON)
    final = await final_of(CHAT)
    assert (final.status, final.text) == ("done", "a😀b")


@pytest.mark.parametrize("sections", [{"limits": {"open_turns": 1}}])
async def test_a_chat_full_of_undelivered_turns_takes_more_once_they_are_acked(http, start, client):
    async def post(key):
        return await call(http, "POST", TURNS, data="Hi.", headers={"Idempotency-Key": key})

    assert [(await post(key))[0] for key in "aba"] == [200, 429, 200]
    await start("delivery")
    await (await client.deliver(CHAT, "", key="a")).delivered()
    assert (await post("b"))[1]["repeated"] is False


@pytest.fixture
def one_stream(monkeypatch):
    monkeypatch.setattr("lastword_shared.runtime.traffic.MOST_STREAMS", 1)


async def test_followers_past_the_limit_are_refused_until_one_leaves(one_stream, http, monkeypatch):
    async def admitted():
        async with http.get(EVENTS) as response:
            return response.status == 200

    monkeypatch.setattr(events, "KEEP_ALIVE_SECONDS", 0.05)
    async with http.get(EVENTS):
        status, body = await call(http, "GET", EVENTS)
    assert (status, body["error"]["code"]) == (429, "too_many_followers")
    await until(admitted)

"""Bodies that are cheap to send are cheap to refuse."""

import json

import pytest

from lastword_producer.http.api import events
from lastword_producer.http.api.body import JSON_VALUES

NDJSON = {"Content-Type": "application/x-ndjson"}
SEGMENTS = '{"segments": [' + "{}," * JSON_VALUES + "{}]}"


async def post(http, body, route="turns", headers=NDJSON):
    async def chunked():
        yield body.encode()

    async with http.post(f"/v1/chats/api:1/{route}", data=chunked(), headers=headers) as response:
        return response.status, (await response.json()).get("error", {}).get("message")


def test_blank_lines_are_counted_and_not_read_one_by_one():
    chunks, cutter = ("\n" * 1_000_000, " \n\t\n a", "b\n\n", "\nc\nd", "\n"), events._Lines(10)
    lines = [(number - 1_000_000, text) for chunk in chunks for number, text in cutter.feed(chunk)]
    assert lines == [(3, "ab"), (6, "c"), (7, "d")]


async def test_blank_lines_past_the_limit_are_refused(http):
    assert await post(http, "\n" * 17_000_000) == (413, "a request may have 16,000,000 bytes")


@pytest.mark.parametrize("line", ['{"type":"start"}', '{"type":"delta","text":""}'])
async def test_events_that_add_nothing_have_a_limit(http, monkeypatch, line):
    monkeypatch.setattr(events, "IDLE_EVENTS", 10)
    assert await post(http, f"{line}\n" * 10) == (200, None)
    assert await post(http, f"{line}\n" * 11) == (
        413,
        "a request may have 10 events that add nothing",
    )


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("turns", f'{{"type": "final", "final": {SEGMENTS}}}'),
        ("turns", json.dumps({"type": "final", "final": SEGMENTS})),
        ("messages", f'{{"text": "Why?", "other": {SEGMENTS}}}'),
    ],
    ids=["final", "quoted final", "question"],
)
async def test_json_with_too_many_values_is_refused_unparsed(http, route, body):
    headers = NDJSON if route == "turns" else {"Content-Type": "application/json"}
    assert await post(http, body, route, headers) == (413, "one JSON text may hold 100,000 values")


async def test_commas_and_brackets_in_a_string_are_not_values(http):
    line = json.dumps({"type": "delta", "text": '",[{\\' * 60_000})
    assert await post(http, line) == (200, None)

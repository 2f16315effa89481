"""Every route refuses by its name a field that it does not know, and then does nothing."""

import re

import pytest

from tests.api.test_scheduling import CHAT

BODIES = {
    "ask": {"text": "Hello?"},
    "offer": {"text": "Tea?", "choices": ["yes"]},
    "setRule": {"rule": "deny"},
    "putAccount": {"platform": "web", "enabled": True},
}
QUERIES = {"replayHook": {"from": "2027-01-01"}}


@pytest.fixture
def sections():
    return {"secret_key": "the key that seals the accounts of this test"}


@pytest.fixture
async def routes(http):
    """Each has its method, a path and its name."""
    paths = (await (await http.get("/v1/openapi.json")).json())["paths"]
    return [
        (method, re.sub(r"\{\w+\}", "shop", path.replace("{chat}", CHAT)), entry["operationId"])
        for path, entries in paths.items()
        for method, entry in entries.items()
    ]


async def assert_refused(response, name):
    assert response.status == 400, response.request_info
    assert f"{name}: there is no such" in (await response.json())["error"]["message"]


@pytest.mark.parametrize("query", ["every=day", "every="])
async def test_in_a_query(http, routes, final_of, query):
    assert len(routes) > 30
    for method, path, name in [*routes, ("get", "/v1/openapi.json", "")]:
        body = {"data": "Hello."} if name == "deliver" else {"json": BODIES.get(name)}
        await assert_refused(await http.request(method, f"{path}?{query}", **body), "every")
    assert await final_of(CHAT) is None


async def test_in_a_body(http, routes, final_of):
    for method, path, name in routes:
        if method != "get" and name != "deliver":
            body = BODIES.get(name, {}) | {"every": "day"}
            query = QUERIES.get(name)
            await assert_refused(await http.request(method, path, params=query, json=body), "every")
    assert await final_of(CHAT) is None


@pytest.mark.parametrize(
    ("route", "body", "name"),
    [
        ("messages", {"prompt": "Hello?"}, "prompt"),
        ("prompts", {"text": "Tea?", "choices": [{"id": "y", "label": "Yes", "red": 1}]}, "red"),
        ("tokens", {"sender": {"id": "1", "email": "ann@example.org"}}, "email"),
    ],
)
async def test_in_place_of_another_or_further_down(http, route, body, name):
    await assert_refused(await http.post(f"/v1/chats/{CHAT}/{route}", json=body), name)


async def test_a_route_that_takes_no_body_takes_an_empty_one(http):
    assert (await http.delete("/v1/scheduled/0", json={})).status == 200

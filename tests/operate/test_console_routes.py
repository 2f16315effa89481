"""The routes behind the console, which answer as the commands do, and its page."""

import aiohttp
import jsonschema
import pytest

from lastword.local.stack import running
from tests.support.console import TOKEN, operated
from tests.support.pipeline import CHAT


@pytest.fixture
async def fleet(pipeline):
    async with operated(pipeline, text=f"Is {TOKEN} my key?") as fleet:
        yield fleet


async def described(fleet, method, route, query="", **names):
    """Calls a route, and checks its answer against the API's description."""
    description = await (await fleet.http.get("/v1/openapi.json")).json()
    response = await fleet.http.request(method, route.format(**names) + query)
    assert response.status == 200, await response.text()
    content = description["paths"][route][method]["responses"]["200"]["content"]
    schema = content["application/json"]["schema"] | {"components": description["components"]}
    jsonschema.validate(answer := await response.json(), schema)
    return answer


async def test_a_route_answers_what_its_command_prints(fleet, cli, store):
    cli.set(HTTP__API_TOKEN=TOKEN)
    answers = {}
    for command, route, query in [
        ("chats", "/v1/chats", ""),
        ("chats --sender ada", "/v1/chats", "?sender=ada"),
        (f"turns {CHAT} --limit 2", "/v1/turns", f"?chat={CHAT}&limit=2"),
        ("turns --sender ada", "/v1/turns", "?sender=ada"),
        (f"turn {fleet.answered}", "/v1/turns/{id}/timeline", ""),
        ("failed", "/v1/failed", ""),
        ("dead list", "/v1/dead", ""),
    ]:
        answers[command] = await described(fleet, "get", route, query, id=fleet.answered)
        assert answers[command] == await cli.json(*command.split())
        assert str(CHAT) in (await cli(*command.split())).out or command.startswith("turns t")

    def ids(command):
        return [turn["id"] for turn in answers[command]["turns"]]

    assert ids("turns --sender ada") == [fleet.answered, fleet.failed]
    assert (ids("failed"), ids("dead list")) == ([fleet.failed], [fleet.dead])
    turn = answers[f"turn {fleet.answered}"]
    assert (turn["question"], turn["sender_name"]) == ("Is *** my key?", "Ada Lovelace")
    (failed,), (dead,) = answers["failed"]["turns"], answers["dead list"]["turns"]
    assert (failed["question"], failed["person_name"]) == ("Is *** my key?", "Ada Lovelace")
    assert (dead["answer"], dead["person_name"]) == ("Your parcel is on its way.", "Ada Lovelace")
    status = await described(fleet, "get", "/v1/status")
    assert status["workers"] == (await cli.json("status"))["workers"]
    await store.samples.take()
    assert (await described(fleet, "get", "/v1/trend"))["samples"]


async def test_routes_give_pages_and_retry_all(fleet, pipeline):
    query = "?sender=ada&limit=1"
    latest = await described(fleet, "get", "/v1/turns", query)
    earlier = await described(fleet, "get", "/v1/turns", f"{query}&after={latest['next']}")
    assert [page["turns"][0]["id"] for page in (latest, earlier)] == [fleet.failed, fleet.answered]
    assert (await fleet.http.get(f"/v1/dead?after={latest['next']}")).status == 400
    assert (await described(fleet, "get", "/v1/usage", "?from=2020-01-01"))["warning"]
    assert (await described(fleet, "post", "/v1/dead/retry"))["retried"] == 1
    await pipeline.shows("Your parcel is on its way.")


async def test_a_dead_letter_is_dropped_and_is_sent_again_once(fleet, pipeline):
    assert (await described(fleet, "delete", "/v1/dead/{id}", id=fleet.dead))["changed"]
    assert (await described(fleet, "get", "/v1/dead"))["total"] == 0
    first = await described(fleet, "post", "/v1/dead/{id}/retry", id=fleet.dead)
    again = await described(fleet, "post", "/v1/dead/{id}/retry", id=fleet.dead)
    assert (again["retried_as"], again["changed"]) == (first["retried_as"], False)
    assert (await pipeline.delivered(first["retried_as"])).count("Your parcel is on its way.") == 1


async def test_a_bad_request_is_told_its_fault(fleet):
    for path, status, words in [
        ("turns", 400, "name a chat"),
        ("turns?chat=nonsense", 400, "not a chat name"),
        ("chats?sender=%20", 400, "a person's id"),
        ("chats?sender=" + "x" * 201, 400, "200 characters"),
        ("chats?person=ada", 400, "person"),
        ("dead?limit=101", 400, "limit"),
        ("turns/0/timeline", 404, "no turn"),
    ]:
        response = await fleet.http.get(f"/v1/{path}")
        assert (response.status, words in await response.text()) == (status, True), path


async def test_the_page_has_a_strict_policy_and_holds_no_data(fleet):
    response = await fleet.http.get("/console", headers={"Authorization": ""})
    assert (response.status, response.url.path) == (200, "/console/")
    assert "default-src 'none'" in response.headers["Content-Security-Policy"]
    assert "main.js" in await response.text()
    assert (await fleet.http.get("/console/main.js")).content_type == "text/javascript"
    assert (await fleet.http.get("/console/..%2F__init__.py")).status == 404


async def test_without_a_token_the_console_is_closed(settings):
    async with (
        running(settings, ["ingress"]) as ingress,
        aiohttp.request("GET", f"http://127.0.0.1:{ingress.port}/console/") as response,
    ):
        assert (response.status, "API_TOKEN" in await response.text()) == (403, True)

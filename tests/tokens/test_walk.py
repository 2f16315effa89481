"""A token for one account learns nothing of another, from any route, list, count or error.

Two deployments are alike, but that only one has a second customer. Every route is called in both
with the first customer's token, and the answers must be the same. A new operation is walked by
itself. If it has a parameter or a body that is new here, the walk fails until it has values for it.
"""

import asyncio
import json
import re
from base64 import urlsafe_b64decode
from collections import Counter
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from urllib.parse import quote

import pytest

from lastword_producer.operations import OPERATIONS, Context, Operation, archive, caveats
from lastword_shared.errors import LastwordError
from lastword_shared.model.tokens import SCOPES
from lastword_shared.redis.keys import FLEETING
from lastword_shared.runtime import account_names
from lastword_shared.store.lists.paging import SortedList
from lastword_shared.store.people import erasure
from tests.support.operating import stored
from tests.support.pipeline import make_telegram_brisk
from tests.tokens.world import KEY, LATER, OTHER, OWN, open_world

VALUES = {
    "chat": lambda of: of.chats,
    "account": lambda of: of.accounts,
    "name": lambda of: [*of.accounts[:3], f"{of.name}-ci"],
    "accounts": lambda of: [of.accounts[:1], [OWN, of.name]],
    "turn": lambda of: of.turns,
    "language": lambda of: ["de"],
    "prompt": lambda of: of.prompts,
    "person": lambda of: [of.person],
    "subject": lambda of: [f"7{of.person}", of.chats[0]],
    "sender": lambda of: [of.person, "Ada", of.name],
    "scopes": lambda of: [["send"]],
    "by": lambda of: ["person", "chat", "account", "day"],
    "limit": lambda of: [1],
    "offset": lambda of: [1],
    "days": lambda of: [1],
    "from_": lambda of: ["1970-01-01"],
    "to": lambda of: [LATER],
    "wait": lambda of: [0.01],
    "seconds": lambda of: [600],
    "reason": lambda of: ["A refund."],
    "words": lambda of: ["order", of.name],
    "tool": lambda of: ["pay"],
    "type": lambda of: ["operation.run", "prompt.decided"],
}
"""What a parameter of this name may say of a customer."""

BODIES = {
    "ask": lambda of: [{"text": "Hello?"}, {"text": "Later?", "at": LATER, "owner": of.person}],
    "offer": lambda of: [
        {"text": "Go?", "choices": ["Yes"], "approvers": [of.person]},
        {"text": "Go?", "choices": ["Yes"], "ask_in": of.chats[0]},
    ],
    "decide": lambda of: [{"choice": "approve"}],
    "issue_pass": lambda of: [{"sender": {"id": of.person}}],
    "set_rule": lambda of: [{"rule": "allow"}],
    "put_account": lambda of: [
        {"platform": "web", "enabled": True},
        {"platform": "web", "enabled": True, "agent": of.name},
        {"platform": "web", "enabled": True, "agent": f"@{of.name}"},
        {"platform": "web", "enabled": True, "tools_from": f"@{of.name}"},
        {"platform": "web", "enabled": True, "approvals": [{"tools": "*", "chat": of.chats[0]}]},
    ],
}
LAST = ["pause_chat", "forget_person", "remove_account", "erase_account"]
"""These stop or destroy what the other routes need."""


@dataclass(frozen=True)
class Call:
    route: str
    path: str
    query: dict
    body: object = None


def call_of(operation, arguments):
    given, in_path = dict(arguments), (each.name for each in operation.parameters)
    template = operation.route.split()[1]
    path = re.sub(r"\{[^}]*\}", lambda _: quote(given.pop(next(in_path)), safe=":"), template)
    fields = {name.rstrip("_"): given.pop(name) for name in operation.body_fields if name in given}
    body = given.pop("body", fields or None)
    return Call(operation.route, path, {n.rstrip("_"): v for n, v in given.items()}, body)


def calls_of(operation, own, named):
    """Each parameter takes each of `named`'s values, while the others have the token's own."""
    parameters = [each for each in operation.parameters if each.name not in ("key", "after")]
    values = {
        each.name: BODIES[operation.name] if each.name == "body" else VALUES[each.name]
        for each in parameters
    }
    usual = {
        each.name: values[each.name](own)[0] for each in parameters if each.default is each.empty
    }
    changes = [{name: value} for name, of in values.items() for value in of(named)]
    all_at_once = {name: of(named)[0] for name, of in values.items()}
    if operation.name == "export":  # With a person, its chat is an account.
        changes += [{"chat": name, "person": named.person} for name in (OWN, named.name)]
    return [call_of(operation, usual | change) for change in (*changes, all_at_once, {})]


def streaming_calls(own, named):
    final = {"prompts": [{"text": "Go?", "ask_in": named.chats[0]}], "answered_in": named.turns[0]}
    lines = [
        {"type": "delta", "text": "Hello.", "chat": named.chats[0], "turn": named.turns[0]},
        {"type": "final", "turn": named.turns[0], "final": final},
    ]
    for chat in (*named.chats, own.chats[0]):
        yield Call("GET /chats/{chat}/events", f"/chats/{chat}/events", {})
        yield Call("GET /chats/{chat}/turn", f"/chats/{chat}/turn", {"check": "true"})
        body = "\n".join(map(json.dumps, lines))
        yield Call("POST /chats/{chat}/turns", f"/chats/{chat}/turns", {"resume": "true"}, body)


def calls_naming(named, own):
    routed = (operation for operation in OPERATIONS.values() if operation.route)
    made = (call for operation in routed for call in calls_of(operation, own, named))
    return list({repr(call): call for call in (*streaming_calls(own, named), *made)}.values())


def all_calls(own, other):
    """The token reads, tries the other's things, changes its own, reads again, and erases."""
    usual, last = calls_naming(own, own), [OPERATIONS[name].route for name in LAST]
    reads = [call for call in usual if call.route.startswith("GET")]
    foreign = [call for call in calls_naming(other, own) if call not in usual]
    changes = [call for call in usual if call not in reads]
    early = [call for call in (*reads, *foreign, *changes, *reads) if call.route not in last]
    return early + [call for route in last for call in foreign + changes if call.route == route]


async def send(bearer, call):
    """Returns the status and every page. Of a stream, only the status is read."""
    headers, query, pages = {"Idempotency-Key": KEY}, call.query, []
    if isinstance(call.body, str):
        headers["Content-Type"] = "application/x-ndjson"
    body = {"data" if isinstance(call.body, str) else "json": call.body}
    while True:
        method = call.route.split()[0]
        async with bearer.request(method, call.path, headers, params=query, **body) as response:
            answer = {} if response.content_type == "text/event-stream" else await response.json()
        cursor = answer.get("next")
        position = cursor and urlsafe_b64decode(f"{cursor}==").decode(errors="replace")
        pages.append(answer | {"next": position})
        if not cursor:
            return response.status, pages
        query = query | {"after": cursor}


CHANCE = re.compile(
    r"\d{4}-\d\d-\d\dT[\d:.]+Z|127.0.0.1:\d+|\b\d+\.\d+(e-\d+)?|\b\d{10,}|\b\d+ s\b"
    r"|[\w.-]+-\d+-[0-9a-f]{4}\b|[0-9a-f]{8,}|Wy[\w.-]{30,}"
)
"""Times, ports, workers, random ids and passes differ between any two runs."""


def facts_in(value, place=""):
    """Each value with its place. Rows of the same millisecond may stand in any order."""
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else (("row", item) for item in value)
        return sum((facts_in(item, f"{place}/{name}") for name, item in items), Counter([place]))
    return Counter([f"{place} = {CHANCE.sub('~', str(value))}"])


def marks_of(customer):
    return [customer.name, *customer.turns]


async def holdings(world):
    """The keys of the other customer with their content, and what shared keys say of them."""
    marks, found = marks_of(world.other), set()
    fleeting = tuple(link.key(kind) for link in world.store.shards for kind in FLEETING)
    for key, content in (await stored(world.store.link)).items():
        if key.startswith(fleeting):
            continue
        if any(mark in key for mark in marks):
            found.add((key, content))
        else:
            found |= {(key, mark) for mark in marks if mark in content}
    return found


async def walk(alone, beside, only=""):
    """Returns what the token learnt or changed of the other, and the routes that worked."""
    other, leaks, worked = beside.other, [], set()
    accounts = [*alone.own.accounts, "spare"]  # It outlives the erasure of the others.
    bearers = [await world.operator.make("walker", SCOPES, accounts) for world in (alone, beside)]
    before = await holdings(beside)
    for calls in zip(all_calls(alone.own, other), all_calls(beside.own, other), strict=True):
        if only not in (call := calls[1]).route:
            continue
        usual, (status, pages) = await asyncio.gather(*map(send, bearers, calls))
        assert status not in (401, 500, 503), (call, pages)
        worked |= {call.route.replace(":.+", "")} if status == 200 else set()
        wanted, given = facts_in(list(usual)), facts_in([status, pages])
        named = [m for m in marks_of(other) if m in str(pages) and m not in f"{call}{usual}"]
        if named or given != wanted:
            leaks.append(f"{call}: {named} {list(given - wanted)}, not {list(wanted - given)}")
    leaks += [f"{key} was changed" for key, _ in before - await holdings(beside)]
    return leaks, worked


@pytest.fixture
async def world(make_settings, tmp_path, monkeypatch):
    """Opens a deployment, with or without the other customer."""
    make_telegram_brisk(monkeypatch)
    monkeypatch.setattr(account_names, "NOTICE_SECONDS", 0)
    monkeypatch.setattr(archive, "CATCH_UP_SECONDS", 0)  # No worker runs that these could wait for.
    monkeypatch.setattr(caveats, "BRIEF_SECONDS", 0)
    monkeypatch.setattr(erasure, "SETTLE_SECONDS", 0)
    async with AsyncExitStack() as stack:
        yield lambda has_other: stack.enter_async_context(
            open_world(make_settings, tmp_path, has_other)
        )


async def scopes_by_route(world):
    """What the OpenAPI description says that each route needs."""
    paths = (await world.operator.ok("GET", "/openapi.json"))["paths"]
    return {
        f"{method.upper()} {path.removeprefix('/v1')}": entry["security"][0]["token"]
        for path, methods in paths.items()
        for method, entry in methods.items()
    }


async def routes_that_show_the_other(world):
    shown = set()
    for call in calls_naming(world.other, world.other):
        if call.route.startswith("GET") and call.route not in shown:
            status, pages = await send(world.operator, call)
            shown |= {call.route} if status == 200 and OTHER in str(pages) else set()
    return shown


async def test_a_token_for_one_account_learns_and_changes_nothing_of_another(world):
    alone, beside = await world(False), await world(True)
    fleet_wide = {each.route for each in OPERATIONS.values() if each.is_fleet_wide}
    routes = (await scopes_by_route(alone)).keys() - fleet_wide
    # A route proves nothing if the other customer has nothing there, or if it only ever refuses.
    assert await routes_that_show_the_other(beside) == {
        route for route in routes if route.startswith("GET")
    } - {"GET /me", "GET /sentences", "GET /chats/{chat}/events"}
    leaks, worked = await walk(alone, beside)
    assert not leaks, "\n\n".join(leaks)
    assert worked == routes


async def test_the_walk_finds_a_count_and_a_change_that_are_planted(world, monkeypatch):
    async def count_everyones(context: Context) -> dict[str, int]:
        return {"total": await SortedList(context.store.shards, "dead").count(None)}

    async def drop_anyones(context: Context, turn: str) -> dict[str, int]:
        with suppress(LastwordError):
            await context.store.inspector.drop(turn)
        return {}

    for function, route in (count_everyones, "GET /planted"), (drop_anyones, "PUT /planted/{id}"):
        monkeypatch.setitem(OPERATIONS, function.__name__, Operation(function, "read", route))
    leaks, _ = await walk(await world(False), await world(True), only="/planted")
    assert "total = 2" in leaks[0]
    assert any(leak.endswith(":dead was changed") for leak in leaks)


async def test_every_route_refuses_a_token_that_lacks_its_scope(world):
    it = await world(False)
    needs, own = await scopes_by_route(it), it.own
    assert [route for route, scopes in needs.items() if not scopes] == ["GET /me"]
    bearers = {s: await it.operator.make(s, list({*SCOPES} - {s}), None) for s in SCOPES}
    before = await holdings(replace(it, other=own))
    for call in calls_naming(own, own):
        for scope in needs[call.route.replace(":.+", "")]:
            status, (answer,) = await send(bearers[scope], call)
            is_refused = status == 403 and f"the scope {scope}" in answer["error"]["message"]
            assert is_refused or answer.get("cancelled") is False, (call, answer)
    assert await holdings(replace(it, other=own)) >= before


async def test_a_bot_that_another_customer_has_is_refused_without_their_name(world):
    it = await world(True)
    bearer = await it.operator.make("own", SCOPES, it.own.accounts)
    before = await holdings(it)
    status, answer = await bearer("PUT", f"/accounts/{OWN}-new", it.other.bot)
    assert (status in (400, 409), OTHER in str(answer)) == (True, False), answer
    assert await holdings(it) >= before


def test_a_command_is_confined_and_recorded_as_its_route_is():
    twins = {
        "ask_again": "retry_turn",
        "cancel_or_refuse": "cancel_scheduled",
        "decide_in_words": "decide",
        "end_links": "revoke_passes",
        "forget": "forget_person",
        "make_link": "issue_pass",
    }

    def terms(name):
        it = OPERATIONS[name]
        record = it.is_recorded and (it.recorded_as or name)
        return it.scope, record, it.erases, next(iter(it.names), None) == it.parameters[0].name

    assert [terms(command) for command in twins] == [terms(route) for route in twins.values()]

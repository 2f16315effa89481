"""A program's links, suggestions, thumbs and mentions, by each way in and out."""

import json
from contextlib import aclosing
from dataclasses import asdict

import pytest

import lastword
from lastword_client import AsyncClient
from lastword_shared.model.address import Person
from lastword_shared.model.offers import Link, Offers
from lastword_shared.settings import Settings
from tests.api.conftest import TOKEN
from tests.api.test_recurring import SELDOM, come_due  # noqa: F401
from tests.api.test_scheduling import CHAT, LASTWORD, TOMORROW
from tests.support.operations import operate

URL = "https://example.com/7"
GIVEN = {"links": [{"label": "Track", "url": URL}], "suggestions": ["Später"], "feedback": True}
OFFERS = Offers((Link("Track", URL),), ("Später",), True)
MENTIONS = [1001, {"id": "1002", "name": "Änn"}]
PEOPLE = (Person("1001"), Person("1002", "Änn"))
NDJSON = {"Content-Type": "application/x-ndjson"}


async def beside_the_text(store, turn):
    record = await store.turns.get(turn)
    return record.final.offers, record.delivery.mentions


async def test_each_way_in_stores_the_same_and_readers_get_it(client, ingress, http, store):
    query = {name: json.dumps(value) for name, value in (GIVEN | {"mentions": MENTIONS}).items()}
    posted = await http.post(f"/v1/chats/{CHAT}/turns", data="Shipped.", params=query)
    turns = [(await posted.json())["turn"]]
    async with AsyncClient(ingress.url, TOKEN) as remote:
        for each in (client, remote):
            turns.append((await each.deliver(CHAT, "Shipped.", mentions=MENTIONS, **GIVEN)).id)
            asked = await each.offer("api:1", "Go?", ["Yes"], mentions=MENTIONS)
            assert (await store.prompts.get(asked.id)).prompt.mentions == PEOPLE
        async with aclosing(remote.follow(CHAT)) as events:
            followed = await anext(event async for event in events if event.final)
    assert [await beside_the_text(store, turn) for turn in turns] == [(OFFERS, PEOPLE)] * 3
    assert asdict(followed.final.offers) == asdict(OFFERS)

    state = await (await http.get(f"/v1/turns/{turns[0]}")).json()
    said = (await (await http.get(f"/v1/chats/{CHAT}/transcript")).json())["messages"][0]
    assert state["offers"] == said["offers"] == GIVEN
    assert state["mentions"] == list(map(asdict, PEOPLE))

    line = json.dumps(followed.fields)
    sent_on = await (await http.post("/v1/chats/api:2/turns", data=line, headers=NDJSON)).json()
    assert await beside_the_text(store, sent_on["turn"]) == (OFFERS, ())


async def test_the_command_takes_them_as_the_manual_writes_them(spawn, store):
    offers = "--link", f"Track {URL}", "--suggestion", "Später", "--feedback"
    people = "--mention", "1001", "--mention", "1002 Änn"
    process = await spawn(LASTWORD, "send", "api:1", "--no-wait", *offers, *people)
    turn, errors = await process.communicate(b"Shipped.")
    assert process.returncode == 0, errors
    assert await beside_the_text(store, turn.decode().strip()) == (OFFERS, PEOPLE)


async def test_a_bad_offer_is_refused_with_its_cause_and_costs_no_key_or_text(client, http, store):
    with pytest.raises(lastword.InvalidInput, match="starts with http"):
        await client.deliver(CHAT, "Shipped.", key="7", links={"Track": "example.com"})
    assert not (await client.deliver(CHAT, "Shipped.", key="7")).repeated

    for query, cause in ({"links": "Track"}, "JSON list"), ({"mentions": '["@ all"]'}, "id on"):
        refused = await (await http.post("/v1/chats/api:1/turns", data="Hi", params=query)).json()
        assert cause in refused["error"]["message"] and "turn" not in refused

    lines = [{"type": "delta", "text": "Hi"}, {"type": "offers", "suggestions": ["x" * 65]}]
    body = "\n".join(map(json.dumps, lines))
    refused = await (await http.post("/v1/chats/api:1/turns", data=body, headers=NDJSON)).json()
    assert refused["error"]["message"] == "line 2: a suggested reply may have 64 characters"
    assert (await store.turns.get(refused["turn"])).final.text == "Hi"


async def test_a_scheduled_and_a_recurring_message_have_them(client, store, come_due):  # noqa: F811
    once = await client.deliver("api:1", "Now.", at=TOMORROW, mentions=MENTIONS, **GIVEN)
    await come_due(once.id)
    assert await beside_the_text(store, once.id) == (OFFERS, PEOPLE)

    await client.deliver(CHAT, "Again.", cron=SELDOM, mentions=MENTIONS, **GIVEN)
    entry = {"chat": "api:2", "cron": SELDOM, "message": "Again.", "mentions": MENTIONS} | GIVEN
    await store.schedule.configure(store.shards.of_chat("api:2"), Settings(schedules={"a": entry}))
    first, second = await client.scheduled()
    for recurring in (first, second):
        (firing,) = await come_due(recurring.turn)
        assert await beside_the_text(store, firing.id) == (OFFERS, PEOPLE)


async def test_a_dead_letter_is_sent_again_with_them(client, delivery, telegram, store):
    telegram.refuse(403, "Forbidden: bot was blocked by the user")
    dead = await client.deliver(CHAT, "Shipped.", mentions=MENTIONS, **GIVEN)
    with pytest.raises(lastword.DeadLetter):
        await dead.delivered()
    await operate(store, "retry_dead", turn=dead.id)
    again = (await store.turns.get(dead.id)).retried_as
    assert await beside_the_text(store, again) == (OFFERS, PEOPLE)

"""The released workers and this version's, on one Redis, as in a rolling upgrade or a rollback."""

import json
from contextlib import AsyncExitStack
from itertools import product

import pytest

from lastword_shared.model.prompts import Decision
from tests.real.install import installed
from tests.support.fleet import ROLES, THIS_VERSION, Fleet
from tests.support.models import Gate, Say
from tests.support.pipeline import CHAT
from tests.support.telegram import USER
from tests.support.waiting import until
from tests.upgrade import tools
from tests.upgrade.turn_scenes import PHOTO

VERSIONS = ("old", "new")
PATIENCE = 120


@pytest.fixture
async def fleets(pipeline, settings, redis_url, tmp_path):
    programs = {"old": installed("release") / ".venv/bin/lastword", "new": THIS_VERSION}
    given = {
        "redis_url": redis_url,
        "prefix": settings.prefix,
        "telegram": pipeline.telegram.account(),
        "providers": [pipeline.model.entry()],
        "agent": {"tools": tools.__file__},
        "streaming": {"buffer_threshold": 1},
    }
    async with AsyncExitStack() as stack:
        yield {
            name: await stack.enter_async_context(Fleet(tmp_path / name, program, **given))
            for name, program in programs.items()
        }


async def settle(pipeline):
    async def is_settled():
        if pipeline.telegram.updates or await pipeline.redis("ZCARD", "spooled"):
            return False
        return not await pipeline.redis("ZCARD", "unacked")

    await until(is_settled, PATIENCE)
    assert not await pipeline.redis("ZCARD", "dead")


@pytest.mark.parametrize(
    ("ingress", "agent", "delivery"),
    [mix for mix in product(VERSIONS, repeat=3) if len(set(mix)) > 1],
)
async def test_any_mix_of_roles_answers(fleets, pipeline, ingress, agent, delivery):
    telegram, model = pipeline.telegram, pipeline.model
    for role, version in zip(ROLES, (ingress, agent, delivery, ingress), strict=True):
        await fleets[version].start(role)
    model.script(Say("One moment.", calls=[("write_report", {})]), "Here it is.", "Gladly.")
    telegram.say(photo=[telegram.upload(PHOTO, width=1, height=1)], caption="Report on this.")
    await settle(pipeline)
    telegram.say("Thanks!")
    await settle(pipeline)

    assert telegram.shown() == ["One moment.", "Here it is.", "Gladly."]
    files = [message.file for message in telegram.chats[USER].values() if message.file]
    assert files == [("report.txt", tools.write_report().data)]
    assert "image/" in json.dumps(model.requests[0].messages)
    assert "Report on this." in json.dumps(model.requests[-1].messages)


@pytest.mark.parametrize(("first", "second"), [VERSIONS, VERSIONS[::-1]])
async def test_one_version_finishes_what_the_other_began(fleets, pipeline, first, second):
    telegram, model = pipeline.telegram, pipeline.model
    look_up = Say("Let me see.", calls=[("look_up", {"order": 8})])
    broken_off = Say("This half is withdrawn", gate=Gate(after=3))
    model.script("Hello, Ada.", look_up, broken_off, "It is in Lyon.", "Tomorrow.")
    await fleets[first].start(*ROLES)
    telegram.say("I am Ada.")
    await settle(pipeline)
    telegram.say("Where is order 8?")
    await until(lambda: "This half is ▉" in telegram.shown(), PATIENCE)
    telegram.say("When does it come?")
    await until(lambda: not telegram.updates, PATIENCE)

    await fleets[second].start(*ROLES)
    await fleets[first].kill(*ROLES)
    await settle(pipeline)
    assert telegram.shown() == ["Hello, Ada.", "Let me see.", "It is in Lyon.", "Tomorrow."]
    assert len(model.requests) == 5
    resumed = json.dumps(model.requests[3].messages)
    assert "I am Ada." in resumed and "Order 8 is in Lyon." in resumed


async def test_the_release_never_answers_for_a_named_agent(fleets, pipeline):
    named = {"agents": {"pirate": {"system_prompt": "Arr.", "chats": f"telegram:{USER}"}}}
    pipeline.model.script("Ahoy.")
    await fleets["old"].start("agent", "delivery", "watchdog")
    await pipeline.start("ingress", **named)
    pipeline.telegram.say("For the pirate.")
    pipeline.telegram.say("For anyone.", chat=USER + 1)
    await until(lambda: pipeline.telegram.shown(USER + 1) == ["Ahoy."], PATIENCE)
    assert [request.question for request in pipeline.model.requests] == ["For anyone."]

    await pipeline.start("agent", "delivery", **named)
    await settle(pipeline)
    assert pipeline.telegram.shown() == ["Ahoy."]
    assert pipeline.model.requests[-1].body["messages"][0]["content"] == "Arr."


async def test_both_versions_share_a_crowd(fleets, pipeline):
    telegram, chats = pipeline.telegram, range(201, 241)
    pipeline.model.script(lambda request: Say(f"Number {request.question[-3:]} it is.", pace=0.3))
    for fleet in fleets.values():
        await fleet.start(*ROLES)
    for chat in chats:
        telegram.say(f"I am {chat}", chat)
        await until(lambda: not telegram.updates, PATIENCE)
    await settle(pipeline)
    assert [telegram.shown(chat) for chat in chats] == [[f"Number {n} it is."] for n in chats]


async def test_older_workers_leave_a_prompt_and_its_resumption_alone(fleets, pipeline):
    old, store, model = fleets["old"], pipeline.store, pipeline.model
    model.script(Say(calls=[("look_up", {"order": 8})]), "I did not look.")
    approving = {"tools": tools.__file__, "approve": "look_up"}
    await old.start("delivery", "watchdog")
    async with pipeline.roles("agent", agent=approving):
        await pipeline.ask("Where is order 8?")
        (asked,) = await until(lambda: store.prompts.open_in(CHAT), PATIENCE)
    await until(lambda: pipeline.redis("HEXISTS", "state", CHAT, "not_before"), PATIENCE)
    assert (await store.turns.get(asked.turn)).state == "finished"

    await old.start("agent")
    await store.prompts.decide(asked.prompt.id, Decision("answered", "api", "deny"))
    turn = (await store.prompts.get(asked.prompt.id)).resumed_as

    async def was_passed_over():
        (_, due) = await pipeline.redis("ZRANGE", "jobs", "", 0, 0, "WITHSCORES")
        return float(due) / 1000 > (await store.turns.get(turn)).accepted_at + 0.9

    await until(was_passed_over, PATIENCE)
    assert (await store.turns.get(turn)).state == "queued"
    await pipeline.start(agent=approving)
    await settle(pipeline)
    prompt, answer = pipeline.telegram.shown()
    assert ("chose: Deny" in prompt, answer) == (True, "I did not look.")
    assert "Lyon" not in json.dumps(model.requests[-1].messages)


@pytest.mark.parametrize(
    ("agent", "expected"),
    [("old", ["Let me see.", "First.", "Second."]), ("new", ["Let me see.", "First."])],
)
async def test_a_remark_is_answered_whichever_agent_it_meets(fleets, pipeline, agent, expected):
    telegram, model, gate = pipeline.telegram, pipeline.model, Gate()
    model.script(Say("Let me see.", calls=[("look_up", {"order": 8})], gate=gate), *expected[1:])
    await fleets[agent].start("agent")
    await fleets["old"].start("delivery", "watchdog")
    await pipeline.start("ingress", agent={"when_busy": "steer"})
    telegram.say("Where is order 8?")
    await until(lambda: model.requests, PATIENCE)
    telegram.say("In French, please.")
    await until(lambda: not telegram.updates, PATIENCE)
    gate.open()
    await settle(pipeline)
    assert telegram.shown() == expected
    assert model.requests[-1].question == "In French, please."

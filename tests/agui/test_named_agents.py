"""Several agents: their settings, and which of them answers."""

import json

import pytest

from lastword_shared.errors import SettingsError
from lastword_shared.model.address import Address
from lastword_shared.settings import masked
from lastword_shared.settings.schema import Routing
from lastword_shared.store import Store
from lastword_shared.store.intake.questions import PlainQuestion
from tests.support.models import Say
from tests.support.pipeline import CHAT

PERSONAS = {"pirate": {"system_prompt": "Arr."}, "poet": {"system_prompt": "Rhyme."}}
TELEGRAM = {"token": "123456:abcdef"}


async def ask_with(pipeline, **sections):
    """Asks as an ingress with these settings would."""
    store = Store(pipeline.settings(**sections))
    try:
        return await store.intake.accept(CHAT, PlainQuestion("Hello?"))
    finally:
        await store.close()


def test_a_topic_wins_over_its_chat_and_that_over_the_account(make_settings):
    agents = {"a": {}, "b": {"chats": "telegram:1"}, "c": {"chats": ["telegram:1:5"]}}
    routing = Routing(make_settings(agents=agents, telegram=TELEGRAM | {"agent": "a"}))
    chats = "telegram:2", "telegram:1", "telegram:1:4", "telegram:1:5", "api:1"
    assert [routing.agent_for(Address.parse(chat)) for chat in chats] == ["a", "b", "b", "c", ""]
    assert Routing(make_settings(agents={"default": {}})).agent_for(CHAT) == "default"


@pytest.mark.parametrize(
    ("sections", "problem"),
    [
        ({"agents": PERSONAS, "telegram": TELEGRAM | {"agent": "x"}}, "no agent 'x'.*pirate, poet"),
        ({"agents": {"a": {"url": "http://a", "approve": "pay"}}}, "takes no approve"),
        ({"agents": {"a": {"headers": {"a": "b"}}}}, "headers go with a url"),
        ({"agents": {"a": {"chats": "api:1"}, "b": {"chats": "api:1"}}}, "both a and b"),
        ({"agents": {"a": {"chats": "1001"}}}, "not a chat name"),
    ],
)
def test_a_mistake_is_named(make_settings, sections, problem):
    with pytest.raises((SettingsError, ValueError), match=problem):
        make_settings(**sections)


def test_an_outside_agents_secrets_are_masked(make_settings):
    shop = {"url": "https://shop/hook-secret?k=query-secret", "headers": {"x-a": "header-secret"}}
    assert "-secret" not in json.dumps(masked(make_settings(agents={"shop": shop}))["agents"])


async def test_an_agent_has_its_own_prompt_and_tools_and_the_common_approvals(pipeline, tmp_path):
    for name in ("pay", "erase"):
        (tmp_path / f"{name}.py").write_text(f"def {name}() -> None: ...")
    pirate = PERSONAS["pirate"] | {"tools": str(tmp_path / "pay.py"), "approve": "oth*"}
    pipeline.model.script(Say(calls=[("pay", {})]))
    common = {"tools": str(tmp_path / "erase.py"), "approve": "pay"}
    await pipeline.start("agent", agent=common, agents={"pirate": pirate | {"chats": str(CHAT)}})
    assert (await pipeline.state(await pipeline.ask(), "finished")).prompts
    (request,) = pipeline.model.requests
    assert request.body["messages"][0]["content"] == "Arr."
    assert [tool["function"]["name"] for tool in request.body["tools"]] == ["pay"]


async def test_a_worker_that_lacks_the_agent_leaves_the_turn_to_one_that_has_it(pipeline):
    pipeline.model.script("Ahoy.")
    await pipeline.start("delivery")
    async with pipeline.roles("agent"):
        telegram = pipeline.telegram.account() | {"agent": "pirate"}
        turn = await ask_with(pipeline, agents=PERSONAS, telegram=telegram)
        await pipeline.shows("The agent of this chat is not set up.")
    await pipeline.start("agent", agents=PERSONAS)
    assert await pipeline.delivered(turn) == ["Ahoy."]
    assert [r.body["messages"][0]["content"] for r in pipeline.model.requests] == ["Arr."]

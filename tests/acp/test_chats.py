"""A coding agent in a chat, through the real roles."""

import pytest

from lastword_shared.model.prompts import Decision
from tests.support.pipeline import CHAT


@pytest.fixture
async def sections(pipeline, bridge):
    rules = [{"tools": ["execute"], "approvers": ["9"]}]
    sections = {
        "agents": {"coder": {"url": bridge.url, "approvals": rules}},
        "telegram": pipeline.telegram.account() | {"agent": "coder"},
    }
    await bridge.start()
    await pipeline.start("ingress", "agent", "delivery", **sections)
    return sections


async def answer(pipeline, text, **more):
    return (await pipeline.delivered(await pipeline.ask(text, **more)))[-1]


async def test_a_session_outlasts_anothers_question_a_cancellation_and_a_crash(
    pipeline, bridge, sections
):
    await answer(pipeline, "guarded echo a", sender="7")
    (asked,) = await pipeline.store.prompts.open_in(CHAT)
    assert asked.prompt.tools == ("execute",) and asked.prompt.approvers == ("9",)
    assert '"command": "echo a"' in asked.prompt.detail
    assert await answer(pipeline, "say Meanwhile.", sender="8") == "Meanwhile."
    assert not bridge.journal("run")

    approval = Decision("answered", "api", "approve")
    _, decided = await pipeline.store.prompts.decide(asked.prompt.id, approval)
    shown = await pipeline.delivered(decided.resumed_as)
    assert bridge.noted("run", "command") == ["echo a"] and "⚠️" not in "".join(shown)

    await answer(pipeline, "guarded echo b\nrun echo c", sender="9")
    assert await answer(pipeline, "say Never mind.", sender="9") == "Never mind."
    assert "could not finish" in await answer(pipeline, "fail Oops", sender="8")
    await answer(pipeline, "run kill -9 $PPID", sender="8")
    assert any("a command may have run" in each for each in pipeline.telegram.shown()[-2:])
    assert await answer(pipeline, "say Later.", sender="8") == "Later."
    assert bridge.noted("run", "command") == ["echo a", "kill -9 $PPID"]
    assert len(set(bridge.noted("prompt", "session"))) == 1

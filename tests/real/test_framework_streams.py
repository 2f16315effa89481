"""The client reads the streams of the real frameworks, each in an environment of its own."""

import asyncio
import json
import os
from pathlib import Path

import pytest

from tests.real.install import ROOT, installed
from tests.support.models import ModelServer, Say

FRAMEWORKS = ["pydantic-ai", "langgraph", "openai-agents"]
# Without this, litellm fetches its list of prices when it is imported.
OFFLINE = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LANGSMITH_TRACING": "false"}


async def shown_for(framework, variant=""):
    python, script = (
        installed(framework) / "bin/python",
        Path(__file__).with_name("framework_streams.py"),
    )
    replies = Say("Let me add.", calls=[("add", {"a": 1, "b": 2})]), Say("It is 3.")
    async with ModelServer(*replies) as model:
        process = await asyncio.create_subprocess_exec(
            *(python, "-P", script, framework + variant, model.url),
            env=os.environ | OFFLINE | {"PYTHONPATH": str(ROOT / "client")},
            stdout=asyncio.subprocess.PIPE,
        )
        output, _ = await process.communicate()
    assert process.returncode == 0
    return json.loads(output.splitlines()[-1])


@pytest.mark.parametrize(
    ("framework", "variant"), [*((name, "") for name in FRAMEWORKS), ("langgraph", "-blocking")]
)
async def test_text_and_tools_show_and_a_tools_result_does_not(framework, variant):
    tools = [["add", "running"], ["add", "done"]]
    assert await shown_for(framework, variant) == ["done", "Let me add.\n\nIt is 3.", tools, []]


@pytest.mark.parametrize("framework", FRAMEWORKS)
async def test_a_run_that_waits_for_an_approval_does_not_pass_as_whole(framework):
    status, text, _, (approval,) = await shown_for(framework, "-approval")
    assert (status, text, "add" in approval) == ("truncated", "Let me add.", True)


@pytest.mark.parametrize("variant", ["", "-blocking"])
async def test_litellm_gives_one_reply(variant):
    assert await shown_for("litellm", variant) == ["done", "Let me add.", [], []]

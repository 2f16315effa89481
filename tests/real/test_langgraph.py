"""The real LangGraph with a checkpointer, and a model that refuses an unpaired call."""

import asyncio
import json
import os
from contextlib import ExitStack, suppress

import pytest

from lastword_shared.model.prompts import Decision
from lastword_shared.tasks import cancel
from tests.real.install import ROOT, installed
from tests.real.servers import serving
from tests.support.models import Say
from tests.support.pipeline import CHAT
from tests.support.redis import free_port
from tests.support.waiting import until

APPROVED, DENIED = (Decision("answered", "api", choice) for choice in ("approve", "deny"))
EXPIRED = Decision("expired", "expiry")
TOOLS = {"Find": ["find_order"], "Refund": ["refund"], "Both": ["refund", "wire"]}
UNPAIRED = (
    "An assistant message with 'tool_calls' must be followed by tool messages responding to each "
    "'tool_call_id'."
)


def strict_model(request):
    """It calls the tools that a question names, unless one of those has gone through."""
    waiting = set()
    for message in request.messages:
        if message["role"] == "tool" and message["tool_call_id"] in waiting:
            waiting.remove(message["tool_call_id"])
        elif waiting or message["role"] == "tool":
            return Say(status=400, error=UNPAIRED)
        else:
            waiting = {call["id"] for call in message.get("tool_calls") or ()}
    if waiting:
        return Say(status=400, error=UNPAIRED)
    is_due = request.messages[-1]["role"] == "user" and "went through" not in str(request.messages)
    if is_due and (tools := TOOLS.get(request.question)):
        return Say(calls=[(tool, {"number": 7}) for tool in tools])
    return f"Answer to {request.question}"


class Graphs:
    """The agent's process, and a relay in front of it that can cut a stream."""

    def __init__(self, pipeline, stack, folder):
        self._pipeline, self._stack, self._folder = pipeline, stack, folder
        self._port = free_port()
        self.cut_after = None

    async def start(self, path):
        self._pipeline.model.script(strict_model)
        relay = await asyncio.start_server(self._relay, "127.0.0.1")
        self._stack.callback(relay.close)
        url = f"http://127.0.0.1:{relay.sockets[0].getsockname()[1]}/{path}"
        self.settings = {
            "agent": {"grace_seconds": 0},
            "agents": {"shop": {"url": url}},
            "telegram": self._pipeline.telegram.account() | {"agent": "shop"},
        }
        await self._pipeline.start("delivery", **self.settings)
        self.worker = await self._pipeline.start("agent", **self.settings)
        await self._serve()

    async def break_by(self, means):
        if means == "stop":
            await self._pipeline.store.intake.stop(CHAT)
        elif means == "lost worker":
            await cancel(self.worker)
            self.worker = await self._pipeline.start("agent", **self.settings)
        else:
            self._process.kill() if means == "kill" else self._process.terminate()
            await asyncio.to_thread(self._process.wait)
            await self._serve()

    def hold_tools(self, holds=True):
        hold = self._folder / "hold"
        hold.touch() if holds else hold.unlink()

    def effects(self):
        path = self._folder / "effects"
        return path.read_text().split() if path.exists() else []

    async def ask(self, text):
        return await self.ended(await self._pipeline.ask(text, sender="ann"))

    async def ended(self, turn):
        async def final():
            return (await self._pipeline.store.turns.get(turn)).final

        return await until(final, 40)

    async def decide(self, *decisions):
        """Returns the turn that goes on."""
        prompts = self._pipeline.store.prompts
        waiting = sorted(await prompts.open_in(CHAT), key=lambda asked: asked.prompt.text)
        for asked, decision in zip(waiting, decisions, strict=True):
            _, decided = await prompts.decide(asked.prompt.id, decision)
        return decided.resumed_as

    async def _serve(self):
        command = [installed("langgraph") / "bin/uvicorn", "--port", str(self._port)]
        command += ["--timeout-graceful-shutdown", "1", "--app-dir", ROOT / "tests/real"]
        model = {"OPENAI_BASE_URL": f"{self._pipeline.model.url}/v1", "OPENAI_API_KEY": "k"}
        env = os.environ | model | {"LANGSMITH_TRACING": "false", "FOLDER": str(self._folder)}
        address, log = f"tcp://127.0.0.1:{self._port}", self._folder / "agent.log"
        server = serving([*command, "refunding_graphs:app"], address, log, env=env)
        self._process = await asyncio.to_thread(self._stack.enter_context, server)

    async def _relay(self, reader, writer):
        with suppress(OSError):
            answers, requests = await asyncio.open_connection("127.0.0.1", self._port, limit=2**22)
            await asyncio.gather(self._pass(reader, requests), self._pass_lines(answers, writer))
        writer.close()

    async def _pass(self, reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def _pass_lines(self, reader, writer):
        async for line in reader:
            writer.write(line)
            if self.cut_after and line.startswith(b'data: {"type":"%s"' % self.cut_after):
                writer.write(await reader.readline() + await reader.readline())
                self.cut_after = None
                break
        writer.close()


@pytest.fixture
async def graphs(pipeline, tmp_path):
    with ExitStack() as stack:
        yield Graphs(pipeline, stack, tmp_path)


def last_sent(pipeline):
    return json.dumps(pipeline.model.requests[-1].messages)


@pytest.mark.parametrize("test", ["truth", "get"])
async def test_only_an_approval_takes_the_approved_branch_of_a_plain_interrupt(
    graphs, pipeline, test
):
    await graphs.start(test)
    for refusal in (DENIED, EXPIRED):
        await graphs.ask("Refund")
        assert (await graphs.ended(await graphs.decide(refusal))).text == "I left it."
    cancelled = await pipeline.ask("Refund", sender="ann")
    await graphs.ended(cancelled)
    await graphs.ask("Never mind")
    resumed = (await pipeline.store.turns.get(cancelled)).resumed_as
    assert (await graphs.ended(resumed)).text == "I left it."
    assert graphs.effects() == []

    assert (await graphs.ended(await graphs.decide(APPROVED))).text == "The refund went through."
    assert graphs.effects() == ["refund"]


@pytest.mark.parametrize("mode", ["batched", "per_call"])
async def test_each_call_of_a_reply_is_decided_by_itself(graphs, mode):
    await graphs.start(mode)
    asked = await graphs.ask("Both")
    assert sorted(prompt.tools for prompt in asked.prompts) == [("refund",), ("wire",)]
    assert (await graphs.ended(await graphs.decide(DENIED, APPROVED))).text == "Answer to Both"
    assert graphs.effects() == ["wire"]
    assert (await graphs.ask("Thanks")).text == "Answer to Thanks"


@pytest.mark.parametrize("means", ["stop", "kill", "redeploy", "lost worker"])
async def test_the_chat_goes_on_after_a_break_within_a_tool(graphs, pipeline, means):
    await graphs.start("batched")
    await graphs.ask("Hello")
    graphs.hold_tools()
    turn = await pipeline.ask("Find", sender="ann")
    await until(graphs.effects)
    await graphs.break_by(means)
    if means == "stop":
        assert (await graphs.ended(turn)).status == "stopped"
    graphs.hold_tools(False)
    if means != "stop":
        warning, *_, answer = (each.text for each in (await graphs.ended(turn)).segments)
        assert "`find_order` may run a second time" in warning and answer == "Answer to Find"
    assert (await graphs.ask("Thanks")).text == "Answer to Thanks"
    assert last_sent(pipeline).count("Answer to Hello") == 1


async def test_a_cut_just_after_a_result_ends_in_one_whole_answer(graphs, pipeline):
    await graphs.start("batched")
    graphs.cut_after = b"TOOL_CALL_RESULT"
    assert (await graphs.ask("Find")).text.count("Answer to Find") == 1
    assert (graphs.cut_after, graphs.effects()) == (None, ["search"])
    assert (await graphs.ask("Thanks")).text == "Answer to Thanks"
    roles = [message["role"] for message in pipeline.model.requests[-1].messages]
    assert roles == ["user", "assistant", "tool", "assistant", "user"]


async def test_an_approved_call_that_is_killed_takes_a_new_approval(graphs, pipeline):
    await graphs.start("batched")
    await graphs.ask("Refund")
    graphs.hold_tools()
    turn = await graphs.decide(APPROVED)
    await until(graphs.effects)
    await graphs.break_by("kill")
    graphs.hold_tools(False)
    final = await graphs.ended(turn)
    assert "effect is unknown" in final.text and "effect is unknown" in last_sent(pipeline)
    assert "already" in final.prompts[0].text and graphs.effects() == ["refund"]
    assert (await graphs.ended(await graphs.decide(APPROVED))).text == "Answer to Refund"
    assert graphs.effects() == ["refund", "refund"]


async def test_a_retry_leaves_the_model_one_copy_of_the_exchange(graphs, pipeline):
    await graphs.start("batched")
    await graphs.ask("One")
    await graphs.ended(turn := await pipeline.ask("Two", sender="ann"))
    again, _ = await pipeline.store.retries.ask_again(await pipeline.store.turns.get(turn), "k")
    await graphs.ended(again)
    await graphs.ask("Three")
    assert [last_sent(pipeline).count(each) for each in ("One", "Two")] == [2, 2]

"""The readers, on plain objects with the fields of each library's events. tests/real/ has the same
runs with the libraries themselves."""

from types import SimpleNamespace

import pytest

from lastword_client import UnreadableStream
from lastword_client.testing import FakeLastword

CHAT = "api:ann"
TOOLS = [("add", "running"), ("add", "done")]


def of_module(module):
    return type("Event", (SimpleNamespace,), {"__module__": module})


def pydantic_ai(paused):
    event, part = of_module("pydantic_ai.messages"), SimpleNamespace
    call = part(tool_name="add", tool_call_id="c1", args={"a": 1}, outcome="success", content=33)
    yield event(event_kind="part_start", part=part(part_kind="thinking", content="Hm."))
    yield event(event_kind="part_start", part=part(part_kind="text", content="Let me"))
    yield event(event_kind="part_delta", delta=part(part_delta_kind="text", content_delta=" add."))
    if paused:
        yield event(event_kind="deferred_tool_requests", requests=part(approvals=[call]))
        return
    yield event(event_kind="function_tool_call", part=call)
    yield event(event_kind="function_tool_result", part=call)
    yield event(event_kind="part_start", part=part(part_kind="text", content="It is 3."))


class Message(SimpleNamespace):
    content_blocks = ()


def langgraph(paused):
    def chunk(name, **block):
        return "messages", (Message(type="AIMessageChunk", id=name, content_blocks=[block]), {})

    yield chunk("m1", type="reasoning", reasoning="Hm.")
    yield chunk("m1", type="text", text="Let me add.")
    if paused:
        yield "updates", {"__interrupt__": [SimpleNamespace(id="i1", value="Run add?")]}
        return
    reply = Message(tool_calls=[{"id": "c1", "name": "add", "args": {"a": 1}}])
    yield "updates", {"model": {"messages": [reply]}}
    result = Message(type="tool", name="add", tool_call_id="c1", status="success", content="33")
    yield "messages", (result, {})
    yield "values", {"state": "of the graph"}
    yield chunk("m2", type="text", text="It is 3.")


class OpenAiRun:
    event = of_module("agents.stream_events")

    def __init__(self, paused):
        call = self.event(type="tool_approval_item", name="add", call_id="c1", arguments="{}")
        self.interruptions = [call] if paused else []

    def cancel(self):
        pass

    def delta(self, kind, text):
        data = SimpleNamespace(type=f"response.{kind}.delta", delta=text)
        return self.event(type="raw_response_event", data=data)

    async def stream_events(self):
        yield self.delta("reasoning_text", "Hm.")
        yield self.delta("output_text", "Let me add.")
        if not self.interruptions:
            item = SimpleNamespace(raw_item={"call_id": "c1", "name": "add"}, output=33)
            for name in ("tool_called", "tool_output"):
                yield self.event(type="run_item_stream_event", name=name, item=item)
            yield self.delta("output_text", "It is 3.")


@pytest.mark.parametrize("run", [pydantic_ai, langgraph, OpenAiRun])
async def test_a_run_shows_its_text_and_tools_and_no_result(run):
    lastword = FakeLastword()
    await lastword.async_client().deliver(CHAT, run(paused=False))
    (turn,) = lastword.turns
    assert (turn.status, turn.text) == ("done", "Let me add.\n\nIt is 3.")
    assert (turn.reasoning, turn.tools) == ("Hm.", TOOLS)


@pytest.mark.parametrize("run", [pydantic_ai, langgraph, OpenAiRun])
async def test_a_run_that_pauses_does_not_pass_as_whole(run):
    turn = await FakeLastword().async_client().deliver(CHAT, run(paused=True))
    (approval,) = turn.approvals
    assert ((await turn.delivered()).status, "add" in approval.message) == ("truncated", True)


@pytest.mark.parametrize("stream", [[1], ["text", {"a": 1}], {"a": 1}, b"text", None])
async def test_what_is_no_stream_is_refused(stream):
    with pytest.raises(UnreadableStream):
        await FakeLastword().async_client().deliver(CHAT, stream)

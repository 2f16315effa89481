"""Reasoning that came in fragments goes back in whole blocks, with their signatures."""

from dataclasses import replace

import pytest

from lastword_shared.model.messages import ModelMessage
from tests.support.model_wire import chunk
from tests.support.models import Say
from tests.support.sinks import QUESTION, Screen

CALL = chunk("tool_calls", tool_calls=[{"id": "a", "function": {"name": "add"}}])
ENCRYPTED = {"type": "reasoning.encrypted", "data": "blob", "index": 0}


@pytest.fixture
def sent_back(model, chain_of):
    async def sent_back(*events):
        """The reply as the next request holds it, and the reasoning that was shown."""
        model.script(Say(raw=events), "3")
        chain, screen = chain_of(model.provider()), Screen()
        said = (await chain.reply(QUESTION, screen)).message
        following = ModelMessage("tool", "3", call_id="a") if said.calls else QUESTION.messages[0]
        await chain.reply(
            replace(QUESTION, messages=[*QUESTION.messages, said, following]), Screen()
        )
        return model.requests[1].messages[1], screen.thought

    return sent_back


def text(words, index=0, **more):
    return {"type": "reasoning.text", "text": words, "index": index, **more}


def summary(words):
    return {"type": "reasoning.summary", "summary": words, "index": 0}


@pytest.mark.parametrize(
    ("fragments", "blocks"),
    [
        (
            [text("a", signature=""), text("b"), text(None, signature="s")],
            [text("ab", signature="s")],
        ),
        (
            [text("a"), text("b", 1), text("", signature="s"), text("c", 1, signature="t")],
            [text("a", signature="s"), text("bc", 1, signature="t")],
        ),
        (
            [text("a", signature="s"), text("b"), text("", signature="t")],
            [text("a", signature="s"), text("b", signature="t")],
        ),
        ([summary("a"), summary("b"), ENCRYPTED, ENCRYPTED], [summary("ab"), ENCRYPTED, ENCRYPTED]),
        ([text("a", format="google-gemini-v1"), ENCRYPTED], [ENCRYPTED]),
    ],
    ids=["signed last", "interleaved", "one index for two", "by type", "never signed"],
)
async def test_details_are_joined_by_type_and_index(sent_back, fragments, blocks):
    said, thought = await sent_back(*(chunk(reasoning_details=[each]) for each in fragments), CALL)
    assert said["reasoning_details"] == blocks
    assert thought == "".join(each.get("text") or each.get("summary", "") for each in fragments)


async def test_reasoning_whose_signature_never_came_does_not_go_back(sent_back):
    unsigned = chunk(reasoning="a", reasoning_details=[text("a", format="anthropic-claude-v1")])
    said, thought = await sent_back(unsigned, CALL)
    assert (said.keys(), thought) == ({"role", "content", "tool_calls"}, "a")


def thinking(words, **more):
    return {"type": "thinking", "thinking": [{"type": "text", "text": words}], **more}


@pytest.mark.parametrize(
    ("end", "rest"), [(CALL, []), (chunk("stop", content="4"), [{"type": "text", "text": "4"}])]
)
async def test_thinking_chunks_go_back_before_the_text(sent_back, end, rest):
    parts = thinking("a"), thinking("b"), {"type": "thinking", "thinking": [], "signature": "s"}
    said, thought = await sent_back(*(chunk(content=[part]) for part in parts), end)
    assert said["content"] == [thinking("ab", signature="s", closed=True), *rest]
    assert thought == "ab"

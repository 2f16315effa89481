"""Run inside a framework's environment: delivers one real stream, and prints what was shown.

python framework_streams.py KIND MODEL_URL
"""

import asyncio
import json
import sys

from lastword_client.testing import FakeLastword

KIND, URL = sys.argv[1], f"{sys.argv[2]}/v1"
ASKS_FIRST = KIND.endswith("-approval")
QUESTION = [{"role": "user", "content": "What is 1 and 2?"}]


def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


def pydantic_ai_stream():
    from pydantic_ai import Agent, DeferredToolRequests, Tool
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=URL, api_key="k"))
    tool = Tool(add, requires_approval=ASKS_FIRST)
    agent = Agent(model, tools=[tool], output_type=[str, DeferredToolRequests])
    return agent.run_stream_events(QUESTION[0]["content"])


def langgraph_stream():
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver

    graph = create_agent(
        ChatOpenAI(model="m", base_url=URL, api_key="k"),
        [add],
        middleware=[HumanInTheLoopMiddleware({"add": True})] if ASKS_FIRST else [],
        checkpointer=InMemorySaver(),
    )
    run = graph.stream if KIND.endswith("-blocking") else graph.astream
    config = {"configurable": {"thread_id": "1"}}
    return run({"messages": QUESTION}, config, stream_mode=["messages", "updates"])


def openai_agents_stream():
    import agents
    from openai import AsyncOpenAI

    agents.set_tracing_disabled(True)
    model = agents.OpenAIChatCompletionsModel("m", AsyncOpenAI(base_url=URL, api_key="k"))
    tool = agents.function_tool(add, needs_approval=ASKS_FIRST)
    return agents.Runner.run_streamed(agents.Agent("a", model=model, tools=[tool]), QUESTION)


def litellm_stream():
    import litellm

    complete = litellm.completion if KIND.endswith("-blocking") else litellm.acompletion
    return complete("openai/m", QUESTION, api_base=URL, api_key="k", stream=True)


async def main():
    name = KIND.removesuffix("-approval").removesuffix("-blocking").replace("-", "_")
    lastword = FakeLastword()
    turn = await lastword.async_client().deliver("api:1", globals()[f"{name}_stream"]())
    (shown,) = lastword.turns
    approvals = [approval.message for approval in turn.approvals]
    print(json.dumps([shown.status, shown.text, shown.tools, approvals]))


asyncio.run(main())

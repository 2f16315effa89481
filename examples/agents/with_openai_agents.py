"""An agent of the OpenAI Agents SDK, which has no server of its own.

pip install openai-agents uvicorn ./client
MODEL=your-model uvicorn --app-dir examples/agents with_openai_agents:app
"""

import os

from agents import Agent, Runner, function_tool

from lastword_client import agent_app


@function_tool
def find_order(number: int) -> str:
    """Says where an order is."""
    return f"Order {number} was shipped on Monday."


agent = Agent("shop", model=os.environ["MODEL"], tools=[find_order])


@agent_app
async def app(question, turn):
    conversation = [*question.history, {"role": "user", "content": question.text}]
    return Runner.run_streamed(agent, conversation)

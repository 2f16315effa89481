"""A pydantic-ai agent that asks before it refunds. It needs nothing of lastword's.

pip install 'pydantic-ai-slim[openai,ag-ui]' uvicorn
MODEL=your-model uvicorn --app-dir examples/agents with_pydantic_ai:app
"""

import os

from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.ui.ag_ui import AGUIAdapter
from starlette.applications import Starlette
from starlette.routing import Route

agent = Agent(f"openai-chat:{os.environ['MODEL']}", output_type=[str, DeferredToolRequests])


@agent.tool_plain
def find_order(number: int) -> str:
    return f"Order {number} was shipped on Monday."


@agent.tool_plain(requires_approval=True)
def refund(number: int) -> str:
    return f"Order {number} is refunded."


async def run(request):
    return await AGUIAdapter.dispatch_request(request, agent=agent)


app = Starlette(routes=[Route("/", run, methods=["POST"])])

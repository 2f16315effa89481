"""A LangGraph agent that asks before it refunds. It needs nothing of lastword's.

pip install langchain langchain-openai ag-ui-langgraph fastapi uvicorn
MODEL=your-model uvicorn --app-dir examples/agents with_langgraph:app
"""

import os

from ag_ui_langgraph import LangGraphAgent, add_langgraph_fastapi_endpoint
from fastapi import FastAPI
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver


def find_order(number: int) -> str:
    """Says where an order is."""
    return f"Order {number} was shipped on Monday."


def refund(number: int) -> str:
    """Refunds an order."""
    return f"Order {number} is refunded."


graph = create_agent(
    ChatOpenAI(model=os.environ["MODEL"]),
    [find_order, refund],
    middleware=[HumanInTheLoopMiddleware({"refund": True})],
    checkpointer=InMemorySaver(),  # With a database here, an open approval outlives a restart.
)
app = FastAPI()
add_langgraph_fastapi_endpoint(app, LangGraphAgent(name="shop", graph=graph))

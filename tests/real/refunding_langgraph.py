"""LangGraph agents for the tests, each under its own path. They run in LangGraph's environment.

The checkpoints are in a file, so they outlive the process as a database's would.
"""

import asyncio
from typing import Literal

from ag_ui_langgraph import LangGraphAgent, add_langgraph_fastapi_endpoint
from effects import BEFORE_AN_EFFECT, FOLDER, find_order, refund, take_effect, wire
from fastapi import FastAPI
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver, PersistentDict
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel, Field


class FileSaver(InMemorySaver):
    def __init__(self):
        self._files = []
        super().__init__(factory=self._open)

    def _open(self, *default):
        path = FOLDER / f"checkpoints-{len(self._files)}"
        self._files.append(stored := PersistentDict(*default, filename=str(path)))
        if path.exists():
            stored.load()
        return stored

    def sync(self):
        for stored in self._files:
            stored.sync()


saver = FileSaver()


async def save():
    await asyncio.sleep(0.1)  # The graph writes its checkpoint in the background.
    saver.sync()


BEFORE_AN_EFFECT.append(save)


class Booking(BaseModel):
    postcode: str
    guests: int = Field(ge=1, description="How many come?")
    room: Literal["single", "double"]
    note: str | None = None


def with_tools(**review):
    middleware = HumanInTheLoopMiddleware({"refund": True, "wire": True}, **review)
    model, tools = ChatOpenAI(model="m", max_retries=0), [find_order, refund, wire]
    return create_agent(model, tools, middleware=[middleware], checkpointer=saver)


def graph_of(ask):
    graph = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask")
    return graph.compile(checkpointer=saver)


def asking_for(question, **more):
    async def ask(state):
        return {"messages": [AIMessage(f"Got {interrupt(question, **more)!r}")]}

    return graph_of(ask)


def asking(is_approved):
    async def ask(state):
        answer = interrupt("Shall I?")
        said = await take_effect("refund") if is_approved(answer) else "I left it."
        return {"messages": [AIMessage(said)]}

    return graph_of(ask)


GRAPHS = {
    "batched": with_tools(),
    "per_call": with_tools(interrupt_mode="per_call"),
    "truth": asking(bool),
    "get": asking(lambda answer: answer.get("approved")),
    "email": asking_for("What is your email address?"),
    "form": asking_for("I need some details.", response_schema=Booking),
}
app = FastAPI()
for path, graph in GRAPHS.items():
    add_langgraph_fastapi_endpoint(app, LangGraphAgent(name=path, graph=graph), f"/{path}")

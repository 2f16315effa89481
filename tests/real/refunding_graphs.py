"""LangGraph agents for the tests, each under its own path. They run in LangGraph's environment.

The checkpoints are in a file, so they outlive the process as a database's would. Each effect is a
line in another file.
"""

import asyncio
import os
from pathlib import Path

from ag_ui_langgraph import LangGraphAgent, add_langgraph_fastapi_endpoint
from fastapi import FastAPI
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver, PersistentDict
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

FOLDER = Path(os.environ["FOLDER"])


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


async def take_effect(name):
    """Waits afterwards for as long as the test holds it."""
    await asyncio.sleep(0.1)  # The graph writes its checkpoint in the background.
    saver.sync()
    with (FOLDER / "effects").open("a") as effects:
        print(name, file=effects)
    while (FOLDER / "hold").exists():  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    return f"The {name} went through."


async def find_order(number: int) -> str:
    """Says where an order is."""
    return await take_effect("search")


async def refund(number: int) -> str:
    """Refunds an order."""
    return await take_effect("refund")


async def wire(number: int) -> str:
    """Wires money."""
    return await take_effect("wire")


def with_tools(**review):
    middleware = HumanInTheLoopMiddleware({"refund": True, "wire": True}, **review)
    model, tools = ChatOpenAI(model="m", max_retries=0), [find_order, refund, wire]
    return create_agent(model, tools, middleware=[middleware], checkpointer=saver)


def asking(is_approved):
    async def ask(state):
        answer = interrupt("Shall I?")
        said = await take_effect("refund") if is_approved(answer) else "I left it."
        return {"messages": [AIMessage(said)]}

    graph = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask")
    return graph.compile(checkpointer=saver)


GRAPHS = {
    "batched": with_tools(),
    "per_call": with_tools(interrupt_mode="per_call"),
    "truth": asking(bool),
    "get": asking(lambda answer: answer.get("approved")),
}
app = FastAPI()
for path, graph in GRAPHS.items():
    add_langgraph_fastapi_endpoint(app, LangGraphAgent(name=path, graph=graph), f"/{path}")

"""Agno agents for the tests, each under its own path. They run in Agno's environment."""

import os

from agno.agent import Agent
from agno.db.sqlite import SqliteDb
from agno.models.openai.like import OpenAILike
from agno.os.interfaces.agui import AGUI
from agno.tools import tool
from effects import FOLDER, find_order, refund, wire
from fastapi import FastAPI

PAUSES = {
    "default": {"requires_confirmation": True},
    "input": {"requires_user_input": True},
    "external": {"external_execution": True},
}

app = FastAPI()
for path, pause in PAUSES.items():
    agent = Agent(
        id=path,
        model=OpenAILike(id="m", api_key="k", base_url=os.environ["OPENAI_BASE_URL"]),
        tools=[find_order, *(tool(**pause)(each) for each in (refund, wire))],
        db=SqliteDb(db_file=str(FOLDER / "agno.db")),
        add_history_to_context=True,
        num_history_runs=10,
        telemetry=False,
    )
    app.include_router(AGUI(agent, prefix=f"/{path}").get_router())

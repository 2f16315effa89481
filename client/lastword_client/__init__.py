"""Reaches a lastword server over HTTP, and serves an agent to it. See docs/client.md."""

from lastword_client.asgi import AgentTurn, agent_app
from lastword_client.blocking import Client, Turn, TurnWriter
from lastword_client.client import AsyncClient
from lastword_client.question import Question, Sender
from lastword_client.values import (
    Approval,
    DeadLetter,
    Event,
    File,
    Final,
    LastwordError,
    Refused,
    Scheduled,
    Unavailable,
    UnreadableStream,
)

__all__ = [
    "AgentTurn",
    "Approval",
    "AsyncClient",
    "AsyncTurn",
    "AsyncTurnWriter",
    "Client",
    "DeadLetter",
    "Decision",
    "Event",
    "File",
    "Final",
    "LastwordError",
    "Prompt",
    "Question",
    "Refused",
    "Scheduled",
    "Sender",
    "Turn",
    "TurnWriter",
    "Unavailable",
    "UnreadableStream",
    "agent_app",
]

"""Reaches a lastword server over HTTP, and serves an agent to it. See docs/python-api.md."""

from .agent_turn import AgentTurn
from .asgi import agent_app
from .blocking import Client, Turn, TurnWriter
from .client import AsyncClient
from .hooks import BadSignature, HookEvent, verify_event
from .offers import Mention
from .question import Question, Sender
from .values import (
    Approval,
    DeadLetter,
    Decision,
    Event,
    File,
    Final,
    LastwordError,
    Link,
    Offers,
    Prompt,
    Refused,
    Scheduled,
    Unavailable,
    UnreadableStream,
)
from .writing import AsyncTurn, AsyncTurnWriter

__all__ = [
    "AgentTurn",
    "Approval",
    "AsyncClient",
    "AsyncTurn",
    "AsyncTurnWriter",
    "BadSignature",
    "Client",
    "DeadLetter",
    "Decision",
    "Event",
    "File",
    "Final",
    "HookEvent",
    "LastwordError",
    "Link",
    "Mention",
    "Offers",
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
    "verify_event",
]

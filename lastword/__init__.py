"""Durable delivery of an agent's answers into chats. See docs/python-api.md.

async with lastword.connect() as client:
    turn = await client.deliver("telegram:1001", stream, key="order-7")
    await turn.delivered()
"""

from importlib import import_module
from typing import TYPE_CHECKING

from lastword_producer.backends.builtin.tools.context import (
    Question,
    add_offers,
    current_call_id,
    current_question,
    report_progress,
    tool,
)
from lastword_shared.errors import (
    Conflict,
    Fenced,
    InboxFull,
    InvalidInput,
    LastwordError,
    LimitExceeded,
    NotFound,
    SettingsError,
    Unavailable,
)

__all__ = [
    "Choice",
    "Client",
    "Conflict",
    "DeadLetter",
    "Decision",
    "Event",
    "Fenced",
    "File",
    "Final",
    "InboxFull",
    "InvalidInput",
    "LastwordError",
    "LimitExceeded",
    "Link",
    "Media",
    "Mention",
    "NotFound",
    "Offers",
    "Prompt",
    "Question",
    "Scheduled",
    "Segment",
    "SettingsError",
    "Tool",
    "Turn",
    "TurnWriter",
    "Unavailable",
    "add_offers",
    "connect",
    "current_call_id",
    "current_question",
    "pause_chat",
    "report_progress",
    "resume_chat",
    "tool",
]

if TYPE_CHECKING:
    from lastword.client import Client, DeadLetter, Event, Turn, TurnWriter, connect
    from lastword_client.offers import Mention
    from lastword_client.values import Scheduled
    from lastword_producer.backends.builtin.tools.hand_over import pause_chat, resume_chat
    from lastword_shared.model.events import Final, Media, Segment, Tool
    from lastword_shared.model.messages import File
    from lastword_shared.model.offers import Link, Offers
    from lastword_shared.model.prompts import Choice, Decision, Prompt
else:
    # Every command passes through this module, so these are imported when they are first used.
    _LAZY = {
        "lastword.client": ("Client", "DeadLetter", "Event", "Turn", "TurnWriter", "connect"),
        "lastword_shared.model.events": ("Final", "Media", "Segment", "Tool"),
        "lastword_shared.model.messages": ("File",),
        "lastword_shared.model.offers": ("Link", "Offers"),
        "lastword_client.offers": ("Mention",),
        "lastword_client.values": ("Scheduled",),
        "lastword_producer.backends.builtin.tools.hand_over": ("pause_chat", "resume_chat"),
        "lastword_shared.model.prompts": ("Choice", "Decision", "Prompt"),
    }

    def __getattr__(name: str) -> object:
        for module, names in _LAZY.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module 'lastword' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})

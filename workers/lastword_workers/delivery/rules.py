"""How one turn is to be shown: the platform's capabilities, the settings and the chat's wishes."""

import math
from dataclasses import dataclass
from typing import Literal, Self

from lastword_shared.protocol.turn import TurnRecord
from lastword_shared.seam.adapter import Capabilities
from lastword_shared.settings import Settings


@dataclass(frozen=True, slots=True)
class Rules:
    can: Capabilities
    transport: Literal["edit", "draft", "off"] = "edit"
    edit_interval: float = 1
    threshold: int = 24
    cursor: str = " ▉"
    show_reasoning: bool = False
    tool_status: Literal["transient", "kept", "off"] = "transient"
    give_up_seconds: float = math.inf

    @classmethod
    def of(cls, can: Capabilities, settings: Settings, turn: TurnRecord) -> Self:
        streaming = settings.streaming
        transport: Literal["edit", "draft", "off"] = "edit"
        if not (can.edits and turn.streams(streaming.by_default)):
            transport = "off"
        elif can.drafts and streaming.transport == "draft":
            transport = "draft"
        return cls(
            can,
            transport,
            can.edit_interval if streaming.edit_interval is None else streaming.edit_interval,
            streaming.buffer_threshold,
            streaming.cursor if can.edits else "",
            turn.shows_reasoning(settings.display.show_reasoning),
            settings.display.tool_status,
            settings.delivery.give_up_seconds,
        )

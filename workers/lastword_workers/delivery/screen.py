"""What a chat should show of a turn, and the rules by which that is made and sent."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

from lastword_shared.model.address import Person
from lastword_shared.model.events import Media
from lastword_shared.model.receipts import PageKind
from lastword_shared.model.turn import TurnRecord
from lastword_shared.notices import ENGLISH, Wording
from lastword_shared.platform.adapter import Capabilities
from lastword_shared.settings import Settings
from lastword_shared.settings.voice import PLAIN_VOICE, Voice
from lastword_shared.text.body import Body
from .offers import room_for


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
    may_stay_silent: bool = False
    author: str = ""
    wording: Wording = ENGLISH
    turn: str = ""
    mentions: tuple[Person, ...] = ()
    gives_thumbs: bool = False

    @classmethod
    def of(
        cls, can: Capabilities, settings: Settings, turn: TurnRecord, voice: Voice = PLAIN_VOICE
    ) -> Self:
        streaming = settings.streaming
        transport: Literal["edit", "draft", "off"] = "edit"
        if not (can.edits and turn.delivery.streams(streaming.by_default)):
            transport = "off"
        elif can.drafts and streaming.transport == "draft":
            transport = "draft"
        return cls(
            can,
            transport,
            can.edit_interval if streaming.edit_interval is None else streaming.edit_interval,
            streaming.buffer_threshold,
            streaming.cursor if can.edits and can.cursor else "",
            turn.delivery.shows_reasoning(settings.display.show_reasoning),
            settings.display.tool_status,
            settings.delivery.give_up_seconds,
            turn.may_stay_silent,
            turn.author,
            voice.wording(turn.language),
            turn.id,
            turn.delivery.mentions,
            voice.feedback and turn.is_an_answer,
        )

    def can_alert(self, mentions: Sequence[Person]) -> bool:
        """Whether the platform can mention these people, and still has room for the text."""
        fits = all(room_for(mentions, each) <= each.limit // 2 for each in self.can.layouts)
        return self.can.mentions and fits


@dataclass(frozen=True)
class Page:
    body: Body
    kind: PageKind = "text"
    media: Media | None = None
    live: bool = False
    """Still being written. Only the last page can be, and it is shown at the pace of previews."""
    prompt: str = ""
    """It is the id of the prompt that the page shows."""

    @cached_property
    def digest(self) -> str:
        if self.media:
            return f"file:{self.media.ref}"
        spans = [(span.style, span.start, span.end, span.detail) for span in self.body.spans]
        buttons = [(button.label, button.value) for button in self.body.buttons] or ""
        more = [*self.body.links, *self.body.mentions] or ""
        content = f"{self.body.markup}{spans}{buttons}{more}{self.body.text}".encode()
        return hashlib.blake2b(content, digest_size=8).hexdigest()


@dataclass(frozen=True, slots=True)
class Screen:
    pages: Sequence[Page]
    final: bool
    opened_at: float = 0
    written: int = 0
    """The characters that have come since then, marks and spaces included, as a writer counts."""
    streaming: bool = True
    """Whether more text could change the pages before the segment ends."""
    finished_at: float | None = None
    status_interval: float = 0
    """The least time between two edits of a live status page."""

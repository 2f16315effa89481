"""An event, as the public API hands it out: one class, whatever its type."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

from lastword_shared.model import events
from lastword_shared.model.events import BASE_VERSION, Final, Media, Tool
from lastword_shared.model.prompts import Decision


@dataclass(frozen=True, slots=True)
class Event:
    id: str
    """Its entry id in the stream."""
    turn: str
    attempt: int
    seq: int
    type: str
    """start, delta, reasoning, tool, segment, media, reset, waiting or final. Skip any other."""
    v: int = BASE_VERSION
    text: str = ""
    first: bool = False
    """True on the one event that brings the turn's first text."""
    tool: Tool | None = None
    media: Media | None = None
    final: Final | None = None
    prompt: str = ""
    """On an event of the type `decision`, it is the id of the prompt that was decided."""
    decision: Decision | None = None
    progress: str = ""
    """On a tool's event, what the running tool says of its work."""
    keep: int | None = None
    """On a reset that withdraws closed segments too, how many of them stay."""

    @classmethod
    def of(cls, event: events.Event) -> Self:
        return cls(**{f.name: getattr(event, f.name, f.default) for f in fields(cls)})  # type: ignore[arg-type]

    @classmethod
    def from_fields(cls, entry_id: str, fields: Mapping[str, str]) -> Self:
        """Reads an entry of a chat's stream. Raises ValueError for one that is no event."""
        return cls.of(events.read_event(entry_id, fields))

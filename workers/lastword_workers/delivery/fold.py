"""transcript = fold(events): what the agent has said."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from lastword_shared.protocol.events import Event, Final, Segment, entry_order


@dataclass(frozen=True, slots=True)
class Transcript:
    closed: tuple[Segment, ...] = ()
    open: Segment = field(default_factory=Segment)
    opened_at: float = 0
    """When the open segment's text began or, until then, its reasoning."""
    final: Final | None = None
    position: tuple[int, int] = (0, 0)
    """The attempt and seq of the last event that was folded."""


def fold(transcript: Transcript, events: Iterable[Event]) -> Transcript:
    """Folds one turn's events. A repeat changes nothing, and after a gap only a `reset` or the
    final does, so a stream that lost entries shows less and never something wrong."""
    if transcript.final:
        return transcript
    closed, opened_at, position = transcript.closed, transcript.opened_at, transcript.position
    tools = Segment(tools=transcript.open.tools)
    text, reasoning = _parts(transcript.open.text), _parts(transcript.open.reasoning)
    for event in events:
        if event.final:
            return Transcript(event.final.segments, final=event.final, position=position)
        if not _follows(event, position):
            continue
        position = event.attempt, event.seq
        if event.type in ("delta", "reasoning"):
            parts = text if event.type == "delta" else reasoning
            if not (text or parts):
                opened_at = entry_order(event.id)[0] / 1000
            parts.append(event.text)
        elif event.tool:
            tools = tools.with_tool(event.tool)
        elif event.type == "segment":
            closed += (Segment("".join(text), "".join(reasoning), tools.tools),)
            tools, text, reasoning = Segment(), [], []
        elif event.type == "reset":
            text, reasoning = [], []
    last = Segment("".join(text), "".join(reasoning), tools.tools)
    return Transcript(closed, last, opened_at, None, position)


def _follows(event: Event, position: tuple[int, int]) -> bool:
    attempt, seq = position
    if event.type == "start":
        return event.attempt == attempt + 1
    if event.attempt != attempt:
        return False
    return event.seq > seq if event.type == "reset" else event.seq == seq + 1


def _parts(text: str) -> list[str]:
    return [text] if text else []

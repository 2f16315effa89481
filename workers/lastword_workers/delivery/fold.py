"""transcript = fold(events): what the agent has said."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import assert_never

from lastword_shared.model.events import (
    Decided,
    Event,
    Final,
    Finished,
    MediaAdded,
    Postponed,
    ReasoningAdded,
    Segment,
    SegmentClosed,
    SegmentReset,
    Started,
    StepsChanged,
    TextAdded,
    ToolChanged,
    Unrecognised,
    entry_order,
)
from lastword_shared.model.steps import Steps
from lastword_shared.notices import Notice


@dataclass(frozen=True, slots=True)
class Transcript:
    closed: tuple[Segment, ...] = ()
    open: Segment = field(default_factory=Segment)
    opened_at: float = 0
    """When the open segment's text began or, until then, its reasoning."""
    final: Final | None = None
    position: tuple[int, int] = (0, 0)
    """The attempt and seq of the last event that was folded."""
    finished_at: float | None = None
    """When the turn got its final. A final that is appended again does not move this."""
    waiting: Notice | None = None
    """It says what the turn waits for, until the turn has something new to show."""
    progress: str = ""
    """What the running tool last said of its work."""
    steps: Steps = field(default_factory=Steps)
    started_at: float | None = None


def fold(transcript: Transcript, events: Iterable[Event]) -> Transcript:
    """Folds one turn's events. A repeat changes nothing, and after a gap only a `reset` or the
    final does, so a stream that lost entries shows less and never something wrong."""
    if transcript.final:
        return transcript
    closed, opened_at, position = transcript.closed, transcript.opened_at, transcript.position
    tools = Segment(tools=transcript.open.tools)
    text, reasoning = _parts(transcript.open.text), _parts(transcript.open.reasoning)
    waiting, progress = transcript.waiting, transcript.progress
    steps, started_at = transcript.steps, transcript.started_at
    for event in events:
        if not _follows(event, position):
            continue
        position = event.attempt, event.seq
        match event:
            case Started():
                started_at = started_at or _time_of(event)
            case TextAdded() | ReasoningAdded():
                parts = text if isinstance(event, TextAdded) else reasoning
                if not (text or parts):
                    opened_at = _time_of(event)
                parts.append(event.text)
                waiting = None
            case ToolChanged():
                tools, progress = tools.with_tool(event.tool), event.progress
                steps = steps.with_step(event.tool.as_step())
            case StepsChanged():
                steps, waiting = event.steps, None
            case SegmentClosed():
                closed += (Segment("".join(text), "".join(reasoning), tools.tools),)
                tools, text, reasoning = Segment(), [], []
                waiting = None
            case SegmentReset():
                text, reasoning = [], []
                if event.keep is not None:
                    closed, tools = closed[: event.keep], Segment()
                    steps = Steps().with_steps(t.as_step() for s in closed for t in s.tools)
            case Postponed():
                waiting = event.notice or Notice.verbatim(event.text)
            case Finished(final=final):
                finished_at = transcript.finished_at or _time_of(event)
                return Transcript(final.segments, final=final, finished_at=finished_at)
            case MediaAdded() | Unrecognised():
                pass  # Files are shown from the final, which names them all.
            case Decided():
                pass  # Decisions are read from the turn's hash, and the ack checks that they were.
            case _:
                assert_never(event)
    last = Segment("".join(text), "".join(reasoning), tools.tools)
    return Transcript(
        closed, last, opened_at, None, position, None, waiting, progress, steps, started_at
    )


def _follows(event: Event, position: tuple[int, int]) -> bool:
    attempt, seq = position
    match event:
        case Finished():
            return True
        case Started():
            return event.attempt == attempt + 1
        case StepsChanged():
            return (event.attempt, event.seq) == position
        case SegmentReset():
            return event.attempt == attempt and event.seq > seq
        case _:
            return event.attempt == attempt and event.seq == seq + 1


def _time_of(event: Event) -> float:
    return entry_order(event.id)[0] / 1000


def _parts(text: str) -> list[str]:
    return [text] if text else []

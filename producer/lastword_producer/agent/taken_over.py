"""What is left of an answer that was under way when its chat was paused."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from lastword_producer.backends.responder import Checkpoint
from lastword_shared.model.events import Event, Segment, SegmentClosed, SegmentReset, TextAdded
from lastword_shared.model.history import unanswered
from lastword_shared.model.messages import ModelMessage
from lastword_shared.model.notices import TAKEN_OVER, tool_name
from lastword_shared.model.turn import TurnRecord

NOT_RUN = "Staff took the chat over, so this call did not run."


def as_published(segments: Sequence[Segment], events: Iterable[Event]) -> tuple[Segment, ...]:
    """The segments without the text that never reached the stream, which takes none after a pause.
    Their tools stay, since those have run."""
    closed = length = 0
    for event in events:
        match event:
            case TextAdded(text=text):
                length += len(text)
            case SegmentClosed():
                closed, length = closed + 1, 0
            case SegmentReset(keep=keep):
                closed, length = closed if keep is None else keep, 0
    rest = (
        replace(segment, text="" if place else segment.text[:length])
        for place, segment in enumerate(segments[closed:])
    )
    return (*segments[:closed], *rest)


def leave_calls_undone(state: Checkpoint) -> None:
    """Tells the history that the calls which waited for a decision have not run."""
    for call in unanswered(state.messages):
        state.messages.append(ModelMessage("tool", NOT_RUN, call_id=call.id, is_error=True))
        state.never_ran.append(call.id)


def notice_for(turn: TurnRecord) -> str:
    """It names what was approved and had not begun, since that will never run."""
    unused = (p for p in turn.resumed_prompts if p.is_approved and p.id not in turn.prompting.spent)
    names = ", ".join(tool_name(p.tools[0][:64]) if p.tools else "a step" for p in unused)
    return f"{TAKEN_OVER} What was approved did not run: {names}." if names else TAKEN_OVER

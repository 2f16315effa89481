"""What is left of an answer that was under way when its chat was paused."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from lastword_producer.backends.responder import Checkpoint
from lastword_shared.model.events import (
    Event,
    Final,
    MediaAdded,
    ReasoningAdded,
    Segment,
    SegmentClosed,
    SegmentReset,
    TextAdded,
)
from lastword_shared.model.history import unanswered
from lastword_shared.model.messages import ModelMessage
from lastword_shared.model.offers import Offers

NOT_RUN = "Staff took the chat over, so this call did not run."


def as_published(final: Final, events: Iterable[Event]) -> Final:
    """The final without the words, files and offers that never reached the stream, which takes none
    after a pause. Its tools stay, since those have run."""
    closed = written = reasoned = 0
    refs = set()
    for event in events:
        match event:
            case TextAdded(text=text):
                written += len(text)
            case ReasoningAdded(text=text):
                reasoned += len(text)
            case MediaAdded(media=media):
                refs.add(media.ref)
            case SegmentClosed():
                closed, written, reasoned = closed + 1, 0, 0
            case SegmentReset(keep=keep):
                closed, written, reasoned = closed if keep is None else keep, 0, 0
    segments = list(final.segments[:closed])
    for each in final.segments[closed:]:
        segments.append(Segment(each.text[:written], each.reasoning[:reasoned], each.tools))
        written = reasoned = 0
    files = tuple(media for media in final.media if media.ref in refs)
    return replace(final, segments=tuple(segments), media=files, offers=Offers())


def cut_replies(state: Checkpoint, whole: Sequence[Segment], cut: Sequence[Segment]) -> None:
    """Leaves the model's replies only the words that the chat has. One without calls goes whole."""
    messages = state.messages
    if messages[-1].role == "assistant" and not messages[-1].calls:
        messages.pop()
    shown = {a.text.strip(): b.text for a, b in zip(whole, cut, strict=True) if a.text != b.text}
    for place, message in enumerate(messages):
        if message.calls and message.text.strip() in shown:
            messages[place] = replace(message, text=shown[message.text.strip()], native=None)


def leave_calls_undone(state: Checkpoint) -> None:
    """Tells the history that the calls which waited for a decision have not run."""
    for call in unanswered(state.messages):
        state.messages.append(ModelMessage("tool", NOT_RUN, call_id=call.id, is_error=True))
        state.never_ran.append(call.id)

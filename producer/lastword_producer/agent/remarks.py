"""Messages that steer an answer while it is written.

A remark is a turn of its own, which waits in the inbox as any other. The answer only reads it. If
that answer ends well it names the remarks that it has heard, and their turns then end with no text.
After any other end, each is answered by itself.
"""

from dataclasses import replace

from lastword_producer.backends.responder import Checkpoint
from lastword_shared import clock, codec
from lastword_shared.model.events import Status
from lastword_shared.model.history import people_in
from lastword_shared.model.turn import TurnRecord
from lastword_shared.store import Store
from .files.question import QuestionReader


async def hear_remarks(
    store: Store, reader: QuestionReader, turn: TurnRecord, state: Checkpoint
) -> None:
    """Adds those that have not been heard yet to the messages. It is safe to repeat."""
    for name in await store.intake.list_remarks(turn):
        remark = None if name in state.remarks else await store.turns.get(name)
        if remark is None or remark.progress.stopped_at or remark.request.kind != "question":
            continue
        if remark.message.files or (remark.progress.hold_until or 0) > clock.now():
            return  # It is still being gathered or needs reading, and no later one may pass it.
        worded = reader.without_files(remark)
        state.messages.append(replace(worded, people=people_in(remark.message)))
        state.remarks[name] = remark.request.revision


def settle_remarks(state: Checkpoint, status: Status) -> dict[str, str]:
    """Returns the fields to store with the final. A remark with no reply leaves the messages."""
    if status == "done":
        return {"heard": codec.dump(state.remarks)} if state.remarks else {}
    while state.remarks and len(state.messages) > 1 and state.messages[-1].role == "user":
        state.messages.pop()
        state.remarks.popitem()
    return {}


async def was_answered(store: Store, remark: TurnRecord) -> bool:
    """It was not, if it has been edited or added to since it was heard."""
    answer = await store.turns.get(remark.remark_on) if remark.remark_on else None
    return answer is not None and answer.progress.heard.get(remark.id) == remark.request.revision

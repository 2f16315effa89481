"""Messages that steer an answer while it is written.

A remark is a turn of its own, which waits in the inbox as any other. The answer only reads it. If
that answer ends well it names the remarks that it has heard, and their turns then end with no text.
After any other end, each is answered by itself.
"""

from dataclasses import replace

from lastword_producer.backends.responder import Checkpoint, Remark
from lastword_shared import clock, codec
from lastword_shared.model.events import Status
from lastword_shared.model.history import people_in
from lastword_shared.model.turn import TurnRecord
from lastword_shared.store import Store
from .files.question import QuestionReader


async def list_remarks(
    store: Store, reader: QuestionReader, turn: TurnRecord, state: Checkpoint
) -> list[Remark]:
    """Reads the remarks that the turn has not heard yet."""
    remarks = []
    for name in await store.intake.list_remarks(turn):
        remark = None if name in state.remarks else await store.turns.get(name)
        if remark is None or remark.progress.stopped_at or remark.request.kind != "question":
            continue
        if remark.message.files or (remark.progress.hold_until or 0) > clock.now():
            break  # It is still being gathered or needs reading, and no later one may pass it.
        worded = replace(reader.without_files(remark), people=people_in(remark.message))
        remarks.append(Remark(name, remark.request.revision, worded))
    return remarks


def settle_remarks(state: Checkpoint, status: Status) -> dict[str, str]:
    """Returns the fields to store with the final. A remark with no reply leaves the messages."""
    # An outside agent may have acted on what it has heard, so that is never asked a second time.
    if status == "done" or state.exchange.thread:
        return {"heard": codec.dump(state.remarks)} if state.remarks else {}
    while state.remarks and len(state.messages) > 1 and state.messages[-1].role == "user":
        state.messages.pop()
        state.remarks.popitem()
    return {}


async def was_answered(store: Store, remark: TurnRecord) -> bool:
    """Whether the answer that it steered has heard it, with no edit or addition since."""
    answer = await store.turns.get(remark.remark_on) if remark.remark_on else None
    return answer is not None and answer.progress.heard.get(remark.id) == remark.request.revision

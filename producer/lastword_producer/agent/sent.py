"""What programs sent to a chat before a question, as quotations in that question."""

from functools import partial

from lastword_shared.protocol.passages import Attachment, Passage
from lastword_shared.protocol.turn import TurnRecord
from lastword_shared.protocol.wording import shorten
from lastword_shared.store import Store
from lastword_shared.store.outage import patiently

SHARE_OF_HISTORY = 20
"""One question's quotations take at most a twentieth of the history's room."""
_SHORTEST = 100


async def sent_before(question: TurnRecord, store: Store, history_chars: int) -> list[Passage]:
    """The latest that fit, oldest first. No one of them takes more than half of the room."""
    room = history_chars // SHARE_OF_HISTORY
    longest = room // 2
    passages: list[Passage] = []
    for name in reversed(question.sent.split()):
        if room < _SHORTEST:
            break
        turn = await patiently(partial(store.turns.get, name))
        if turn and (passage := _quoted(turn, min(room, longest))):
            passages.append(passage)
            room -= len(passage.text)
    return passages[::-1]


def _quoted(turn: TurnRecord, characters: int) -> Passage | None:
    if not turn.final or (turn.state == "dead" and not turn.retried_as):
        return None  # The chat never saw it.
    text = shorten("\n\n".join(filter(None, [turn.final.text, turn.final.ending])), characters)
    files = tuple(Attachment("", media.name, media.mime) for media in turn.final.media)
    return Passage("sent", text, files, by_bot=True, sent_at=turn.accepted_at)

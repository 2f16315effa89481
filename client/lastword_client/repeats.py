"""Leaves out what a function that is called again after a break has said already. No I/O.

The chat keeps all up to the last tool result. A function that kept no state starts over, so what
leads up to the same tools is left out, in whatever words it comes this time. One that kept a state
goes on from that `keep`. Only what followed it can come again, and that is left out only while it
is the same word for word, since the function may have skipped it.

The function's process may be a new one. So each result is marked with what the next try needs to
know, and lastword sends the marks back with the messages.
"""

import zlib
from collections import Counter, deque
from collections.abc import Sequence

from .streams.pieces import Piece, Text, ToolStatus
from .values import Json

_STEP = "lastword.step"
"""So many results, with this one, have come since the function began or last kept its state."""
_CHECKSUM = "lastword.checksum"
"""It covers the words and the call of this step. Only a result that follows a `keep` has one."""

Marked = tuple[Piece, Json]


class Repeats:
    def __init__(self, results: Sequence[tuple[str, Json]]) -> None:
        """Takes the tool's name and the metadata of each result that the chat has."""
        latest = results[-1][1] if results else {}
        steps = int(latest.get(_STEP, len(results)))
        self._has_kept = _CHECKSUM in latest
        since_keep = results[max(0, len(results) - steps) :] if self._has_kept else ()
        self._checksums = deque(metadata.get(_CHECKSUM) for _, metadata in since_keep)
        self._names = Counter(name for name, _ in results if not self._has_kept)
        self._unnamed = 0 if self._has_kept else max(0, steps - len(results))
        """lastword sends only the latest calls of a long job, and so many came before those."""
        self._held: list[Marked] = []
        self._step = self._checksum = 0
        self._has_just_kept = False

    def note_keep(self) -> None:
        self._has_kept = self._has_just_kept = True
        self._step = self._checksum = 0

    def sift(self, piece: Piece) -> list[Marked]:
        """Returns what is now known to be news, with the metadata that each result must carry."""
        checksum = self._add_up(piece)
        self._held.append((piece, self._mark(piece)))
        if not (self._checksums or self._names):
            return self.release()
        if not isinstance(piece, ToolStatus):
            return []
        if not (self._checksums or self._unnamed or piece.name in self._names):
            return self.release()
        if piece.state == "running":
            return []
        if not self._tick_off(piece.name, checksum):
            return self.release()
        self._held = [
            (each, mark)
            for each, mark in self._held
            if isinstance(each, ToolStatus) and each.call != piece.call
        ]
        return [] if self._checksums or self._names else self.release()

    def release(self) -> list[Marked]:
        """Returns what was held back, and leaves nothing out from now on."""
        self._checksums.clear()
        self._names.clear()
        held, self._held = self._held, []
        return held

    def _add_up(self, piece: Piece) -> int:
        match piece:
            case Text(delta):
                said = delta
            case ToolStatus(name, state, call, detail, title):
                said = repr((name, call, title, detail if state == "running" else ""))
            case _:
                said = ""
        self._checksum = zlib.crc32(said.encode(errors="replace"), self._checksum)
        return self._checksum

    def _mark(self, piece: Piece) -> Json:
        if not isinstance(piece, ToolStatus):
            return {}
        # A state that is kept just before a call ends counts that call as done.
        is_covered, self._has_just_kept = self._has_just_kept, False
        if piece.state == "running":
            return {}
        self._step += not is_covered
        checksum, self._checksum = self._checksum, 0
        return {_STEP: self._step} | ({_CHECKSUM: checksum} if self._has_kept else {})

    def _tick_off(self, name: str, checksum: int) -> bool:
        """Returns whether the chat has this step."""
        if self._checksums:
            return self._checksums.popleft() == checksum
        if self._unnamed:
            self._unnamed -= 1
        else:
            self._names -= Counter([name])
        return True

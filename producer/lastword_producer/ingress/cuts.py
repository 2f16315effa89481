"""When each sender's last paste was cut, by the platform's clock.

Redis knows which paste is open, but not when its parts were sent. On a backlog, only that tells the
rest of a paste from what the sender said later.
"""

import time
from dataclasses import dataclass, field

from lastword_shared.protocol.address import Address

PASTE_SECONDS = 2
MOST_CUTS = 1000

Writer = tuple[Address, str]
"""Where a message was written, and by whom."""


@dataclass(slots=True)
class _Cut:
    chat: Address
    since: float
    until: float
    heard_at: float = field(default_factory=time.monotonic)


class Cuts:
    """A cut outlasts its paste, since a platform may send any part again."""

    def __init__(self) -> None:
        self._latest: dict[Writer, _Cut] = {}

    def chat_of_paste(self, writer: Writer, sent_at: float) -> Address | None:
        """The chat of the paste that a message is the rest of."""
        cut = self._latest.get(writer)
        return cut.chat if cut and cut.since <= sent_at <= cut.until else None

    def heard_lately(self, writer: Writer) -> bool:
        cut = self._latest.get(writer)
        return cut is not None and time.monotonic() - cut.heard_at <= PASTE_SECONDS

    def open(self, writer: Writer, sent_at: float, chat: Address) -> None:
        cut = self._latest.pop(writer, None)
        if cut is None or sent_at > cut.until:
            cut = _Cut(chat, sent_at, sent_at + PASTE_SECONDS)
        cut.until = max(cut.until, sent_at + PASTE_SECONDS)
        self._latest[writer] = cut
        if len(self._latest) > MOST_CUTS:
            del self._latest[next(iter(self._latest))]

    def close(self, writer: Writer, sent_at: float) -> None:
        if self.chat_of_paste(writer, sent_at):
            self._latest[writer].until = sent_at

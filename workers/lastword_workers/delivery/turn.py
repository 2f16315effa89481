"""One turn in the hands of its chat's owner: the pure functions, and the values between them."""

from collections.abc import Sequence

from lastword_shared import codec
from lastword_shared.protocol.address import Address
from lastword_shared.protocol.events import VERSION, Event, entry_order
from lastword_shared.protocol.turn import TurnRecord
from lastword_shared.seam.adapter import Capabilities, Origin
from lastword_shared.settings import Settings
from lastword_workers.delivery.fold import Transcript, fold
from lastword_workers.delivery.ledger import Intent, Ledger
from lastword_workers.delivery.plan import Step, Wait, plan
from lastword_workers.delivery.record import inherit
from lastword_workers.delivery.render import Renderer, Screen
from lastword_workers.delivery.rules import Rules

NEWER_FORMAT_SECONDS = 3
MUCH_CHARACTERS = 16_000


class OwnedTurn:
    def __init__(self, stored: TurnRecord, can: Capabilities, settings: Settings) -> None:
        self.id = stored.id
        self.stored = stored
        self.rules = Rules.of(can, settings, stored)
        self.transcript = Transcript(finished_at=stored.finished_at)
        self.entries: set[str] = set()
        self._renderer = Renderer(self.rules)
        self._rendered_characters = 0
        self._too_new = stored.v > VERSION
        self._chat = Address.parse(stored.chat)
        try:
            self.saved = codec.load(Ledger, stored.receipts or "{}")
        except ValueError:
            self.saved = Ledger(dead="its receipts cannot be read")
        self.ledger = inherit(self.saved, can)

    @property
    def order(self) -> tuple[int, int]:
        return entry_order(self.stored.start_id or "0")

    @property
    def address(self) -> Address:
        return Address.parse(self.ledger.moved_to) if self.ledger.moved_to else self._chat

    @property
    def shows_text(self) -> bool:
        receipts = (*self.ledger.pages, self.ledger.draft)
        return any(receipt and receipt.kind == "text" for receipt in receipts)

    @property
    def has_much_to_render(self) -> bool:
        return self._characters > self._rendered_characters + MUCH_CHARACTERS

    @property
    def _characters(self) -> int:
        return sum(len(s.text) for s in (*self.transcript.closed, self.transcript.open))

    def hear(self, events: Sequence[Event]) -> None:
        self.entries.update(event.id for event in events)
        self._too_new |= any(event.v > VERSION for event in events)
        self.transcript = fold(self.transcript, events)

    def next_step(self, now: float) -> Step:
        self._rendered_characters = self._characters
        if self._too_new:
            return Wait(now + NEWER_FORMAT_SECONDS, ignores_text=True, parked=True)
        if self.ledger.dead:  # rendering may be what killed it
            return plan(Screen((), self.transcript.final is not None), self.ledger, self.rules, now)
        screen = self._renderer.render(self.transcript, self.ledger)
        return plan(screen, self.ledger, self.rules, now)

    def origin(self, intent: Intent) -> Origin:
        final = self.transcript.final
        return Origin(
            self.id,
            f"{self.id[:18]}-{self.ledger.sends}",
            (self.ledger.unsure or intent).page or 0,
            "" if self.ledger.moved_to else self.stored.reply_to,
            self.stored.accepted_at,
            final.status if final else "",
            len(self._renderer.render(self.transcript, self.ledger).pages) if final else 0,
        )

"""One turn in the hands of its chat's owner: the pure functions, and the values between them."""

import asyncio
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from lastword_shared import codec
from lastword_shared.model.address import Address
from lastword_shared.model.events import Event, Final, Media, StepsChanged
from lastword_shared.model.messages import File
from lastword_shared.model.offers import Offers
from lastword_shared.model.receipts import Intent, Receipts, key_prefix
from lastword_shared.model.turn import TurnRecord
from lastword_shared.platform.adapter import Capabilities, Origin
from lastword_shared.settings import Settings
from lastword_shared.settings.voice import Voice
from .fold import Transcript, fold
from .plan import Step, plan
from .record import inherit
from .render import MuchToRender, Renderer
from .screen import Rules, Screen

MUCH_CHARACTERS = 8000
"""More new text than this is put on pages in a thread, where it holds up no other chat."""


def entries_of(events: Sequence[Event]) -> Iterator[str]:
    """The ids that an ack must name. Whoever takes a `steps` event out of the stream acks that."""
    return (event.id for event in events if not isinstance(event, StepsChanged))


class OwnedTurn:
    def __init__(
        self, stored: TurnRecord, can: Capabilities, settings: Settings, voice: Voice
    ) -> None:
        self.id = stored.id
        self.stored = stored
        self.rules = Rules.of(can, settings, stored, voice)
        self.transcript = Transcript()
        self.entries: set[str] = set()
        self.fetched: dict[Media, File | None] = {}
        """It holds the one file that is next to be sent, or None for that if it has expired."""
        self._renderer = Renderer(self.rules)
        self._chat = Address.parse(stored.chat)
        try:
            self.saved = codec.load(Receipts, stored.delivery.receipts or "{}")
        except ValueError:
            self.saved = Receipts(dead="its receipts cannot be read")
        self.receipts = inherit(self.saved, can)
        self.take_final(stored)

    @property
    def is_awaited(self) -> bool:
        """Whether it answers something that a person has just sent, as a broadcast does not."""
        return self.stored.source in ("agent", "notice") and not self.stored.scheduled_for

    @property
    def finished_at(self) -> float | None:
        return self.transcript.finished_at if self.transcript.final else None

    @property
    def address(self) -> Address:
        return Address.parse(self.receipts.moved_to) if self.receipts.moved_to else self._chat

    @property
    def shows_text(self) -> bool:
        shown = (*self.receipts.pages, self.receipts.draft)
        return any(receipt and receipt.kind == "text" for receipt in shown)

    @property
    def undecided(self) -> int:
        """How many prompts its pages show as open."""
        prompts = self.transcript.final.prompts if self.transcript.final else ()
        return sum(prompt.decision is None for prompt in prompts)

    def add_events(self, events: Sequence[Event]) -> None:
        self.entries.update(entries_of(events))
        self.transcript = fold(self.transcript, events)

    def take_final(self, stored: TurnRecord) -> None:
        """Takes the final from the turn's hash, if that has one, and so needs no more events."""
        try:
            final = stored.final
        except ValueError:
            final, self.receipts = Final(), self.receipts.but(dead="its final cannot be read")
        if final:
            # A decision changes the pages, so the time to deliver them starts again.
            decided = [prompt.decision.at for prompt in final.prompts if prompt.decision]
            changed_at = max([stored.progress.finished_at or 0, *decided]) or None
            self.transcript = Transcript(final.segments, final=final, finished_at=changed_at)

    def next_deadline(self, now: float) -> float:
        """No wait may go past this time, at which the plan may give the turn up."""
        deadline = (self.transcript.finished_at or now) + self.rules.give_up_seconds + 0.001
        return deadline if deadline > now else math.inf

    async def next_step(self, clock: Callable[[], float]) -> Step:
        return plan(await self._render(clock()), self.receipts, self.rules, clock())

    async def _render(self, now: float) -> Screen:
        if self.receipts.dead:  # Rendering may be what killed it.
            return Screen((), self.transcript.final is not None)
        render = partial(self._renderer.render, self.transcript, self.receipts, now=now)
        try:
            return render(at_most=MUCH_CHARACTERS)
        except MuchToRender:
            return await asyncio.to_thread(render)

    def origin(self, intent: Intent) -> Origin:
        final = self.transcript.final
        return Origin(
            self.id,
            f"{key_prefix(self.id)}{self.receipts.sends}",
            (self.receipts.unsure or intent).page or 0,
            "" if self.receipts.moved_to else self.stored.request.reply_to,
            self.stored.accepted_at,
            final.status if final else "",
            len(self._renderer.render(self.transcript, self.receipts).pages) if final else 0,
            self.rules.wording,
            final.offers if final else Offers(),
        )

"""Tells whoever asks during a slow answer what is being done, and that their question waits."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from lastword_producer.backends.responder import Checkpoint
from lastword_producer.writing.writer import Writer
from lastword_shared import clock
from lastword_shared.errors import LimitExceeded, Unavailable
from lastword_shared.model.address import TERMINAL, Address
from lastword_shared.model.composing import sentences
from lastword_shared.model.history import people_in, people_of
from lastword_shared.model.steps import worded_count, worded_time
from lastword_shared.model.turn import TurnRecord
from lastword_shared.notices import Notice
from lastword_shared.store import Store
from lastword_shared.text.fences import literal

SLOW_SECONDS = 10
SLOW_WITH_TOOLS_SECONDS = 3
NAME_CHARACTERS = 64


@dataclass
class Meanwhile:
    store: Store
    turn: TurnRecord
    state: Checkpoint
    writer: Writer
    _told: set[str] = field(default_factory=set)

    async def keep_telling(self) -> None:
        """Tells each question that comes to wait, except in a terminal, which shows a status."""
        attempts = self.turn.progress.attempts
        began = clock.monotonic() - (attempts[-1][0] - attempts[0][0])
        while not self.turn.chat.startswith(f"{TERMINAL}:"):
            await self.writer.awaited.wait()
            self.writer.awaited.clear()
            seconds = clock.monotonic() - began
            if seconds >= (SLOW_WITH_TOOLS_SECONDS if self.writer.steps.count else SLOW_SECONDS):
                with suppress(Unavailable, LimitExceeded):
                    await self._tell_each(seconds)

    async def _tell_each(self, seconds: float) -> None:
        chat, writer = Address.parse(self.turn.chat), self.writer
        for question in await self.store.intake.unfinished(chat):
            if question.turn == self.turn.id or question.turn in self._told or not question.sender:
                continue
            is_own = question.sender == self.turn.request.sender
            if is_own and writer.open_segment.text and not writer.steps.count:
                continue  # They see their answer being written.
            asked = await self.store.turns.get(question.turn)
            if asked and asked.message.place and not (asked.scheduled_for or asked.resumes):
                notice = sentences(self._fate_of(asked), *self._doing(seconds, is_own))
                await self.store.intake.notify(
                    chat,
                    notice,
                    f"waits:{asked.id}",
                    about=question.sender,
                    language=asked.language,
                )
            self._told.add(question.turn)

    def _fate_of(self, asked: TurnRecord) -> Notice:
        exchange, message = self.state.exchange, asked.message
        joins = asked.remark_on == self.turn.id and (exchange.can_rejoin or not exchange.thread)
        if not (message.place and message.place.kind == "group"):
            return Notice("meanwhile.joins") if joins else Notice("meanwhile.waits")
        name = literal((message.sender.name or message.sender.id)[:NAME_CHARACTERS])
        if joins:
            return Notice("meanwhile.joins_in_a_group", name=name)
        return Notice("meanwhile.waits_in_a_group", name=name)

    def _doing(self, seconds: float, is_own: bool) -> Iterator[Notice]:
        """The notice is erased with the one whom it answers. So it quotes a title or the plan only
        if those can come from nobody else's words."""
        steps = self.writer.steps
        people = {*people_in(self.turn.message), *people_of(self.state.messages)}
        may_quote = is_own and people <= {self.turn.request.sender}
        time = worded_time(seconds)
        if steps.count:
            yield Notice("meanwhile.has_taken_steps", time=time, steps=worded_count(steps.count))
        else:
            yield Notice("meanwhile.has_taken", time=time)
        unfinished = [each for each in enumerate(steps.plan, 1) if each[1].state != "done"]
        for place, item in unfinished[:1]:
            part = {"place": place, "count": len(steps.plan)}
            if may_quote:
                yield Notice("meanwhile.at_named_part", text=literal(item.text), **part)
            else:
                yield Notice("meanwhile.at_part", **part)
        for step in steps.running[-1:]:
            tool = Notice.tool(step.name)
            if may_quote and step.title:
                yield Notice("meanwhile.running_with_title", tool=tool, title=literal(step.title))
            else:
                yield Notice("meanwhile.running", tool=tool)

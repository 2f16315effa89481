"""One turn while a program writes it: its text on the way to a writer, and how it ends."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from lastword_shared import clock
from lastword_shared.decoding import SurrogateJoiner
from lastword_shared.errors import Fenced, InvalidInput, LastwordError, LimitExceeded, Unavailable
from lastword_shared.model.address import Address
from lastword_shared.model.events import Final, Segment, Status, Tool
from lastword_shared.model.messages import File
from lastword_shared.model.offers import Offers
from lastword_shared.model.turn_limits import TurnLimit, cut_short, time_limit
from lastword_shared.notices import Notice
from lastword_shared.platform.file_types import safe_name, true_mime, why_unsendable
from lastword_shared.redis.outage import BRIEFLY, retry_redis
from lastword_shared.settings import Limits
from lastword_shared.store import Store
from lastword_shared.store.intake.schedule import ScheduleOptions
from lastword_shared.store.turns.attempts import Attempt, Closing, OpenOptions
from lastword_shared.tasks import until, wait_for
from lastword_shared.telemetry import metrics
from .tags import TagFilter
from .writer import Writer, check_room_for

NEEDS_AN_APPROVAL = Notice("attempt.needs_an_approval")
"""It ends a turn whose framework paused for an approval, which nobody here can pass on."""
RAW_FACTOR = 10
"""A model's text may be this many times a turn's limit, since much of it may be left out."""


class _AfterWhatIsThere:
    """A sink whose reset withdraws the model's reply, and not what was written before it."""

    def __init__(self, writer: Writer) -> None:
        self._writer, self._before = writer, writer.open_segment

    def text(self, delta: str) -> None:
        self._writer.text(delta)

    def reasoning(self, delta: str) -> None:
        self._writer.reasoning(delta)

    def reset(self) -> None:
        self._writer.reset()
        self.reasoning(self._before.reasoning)
        self.text(self._before.text)


class ProgramText:
    """One segment's text. It joins surrogate pairs, since a string that was sliced in JavaScript
    may end in half of an emoji, and it reads the marks in what a model wrote."""

    def __init__(self, writer: Writer, limits: Limits) -> None:
        self._writer, self._limits = writer, limits
        self._filter: TagFilter | None = None
        self.plain, self.raw = SurrogateJoiner(self._show), SurrogateJoiner(self._sort)
        self.reasoning = SurrogateJoiner(lambda delta: (self._filter or writer).reasoning(delta))

    def flush(self, truncated: bool = False) -> None:
        """Writes what was held back in case it became a mark."""
        if self._filter:
            self._filter.finish(truncated)

    def finish(self, truncated: bool = False) -> None:
        for channel in (self.reasoning, self.raw, self.plain):
            channel.finish()
        self.flush(truncated)

    def _show(self, delta: str) -> None:
        if delta:
            self.flush()
            (self._filter.show if self._filter else self._writer.text)(delta)

    def _sort(self, delta: str) -> None:
        if self.raw.chars > RAW_FACTOR * self._limits.turn_chars:
            raise TurnLimit(Notice("turn_limit.characters", most=self._limits.turn_chars))
        if delta:
            self._filter = self._filter or TagFilter(_AfterWhatIsThere(self._writer))
            self._filter.text(delta)


FINAL_SECONDS = 60
"""How long a final is held for a Redis that is away."""


@dataclass
class _Unpublished:
    """An outlet that carries nothing."""

    store: Store
    limits: Limits
    threshold: int = 0

    def has_news(self, writer: Writer, urgent: bool) -> None:
        pass

    def forget(self, writer: Writer) -> None:
        pass


class ScheduledWriter(Writer):
    """It stays in memory while it is written, and is scheduled whole or not at all."""

    def __init__(
        self,
        store: Store,
        limits: Limits,
        chat: Address,
        turn: str,
        at: float,
        scheduling: ScheduleOptions,
        options: OpenOptions,
    ) -> None:
        attempt = Attempt(turn, 0, shard=store.shards.of_chat(chat).shard)
        super().__init__(_Unpublished(store, limits), attempt)
        self._schedule = partial(
            store.schedule.add_answer,
            chat,
            turn,
            at,
            remember=options.remember,
            scheduling=scheduling,
            author=options.author,
            mentions=options.mentions,
        )
        self._data: dict[str, bytes] = {}

    async def store_file(self, ref: str, data: bytes, *, for_request: bool = False) -> None:
        self._data[ref] = data

    async def finish(self, closing: Closing, fields: Mapping[str, str] | None = None) -> None:
        self.leave()
        files = {m.ref: File(m.name, self._data[m.ref], m.mime) for m in closing.final.media}
        await retry_redis(lambda: self._schedule(closing.final, files), BRIEFLY)


@dataclass(frozen=True, slots=True)
class ProgramEnding:
    status: Status
    notice: Notice | None = None
    cause: str = ""
    """For the operator. It quotes neither the text nor the caller's exception."""
    segments: Sequence[Segment] | None = None
    """In place of what was written."""
    is_broken_off: bool = False
    """The writer went away before it had come to an end, so its job may be tried again."""


class ProgramTurn:
    """The first ending wins: the caller's, the user's stop, or a limit's.

    After a stop, what is written is dropped. After a limit, writing raises it.
    """

    def __init__(self, turn: str, writer: Writer | None, limits: Limits, resume: bool) -> None:
        self.id = turn
        self.ending: ProgramEnding | None = None
        self.error: LastwordError | None = None
        self.ended = asyncio.Event()
        self.task = asyncio.current_task()
        self.writer, self._limits, self._resume = writer, limits, resume
        self._text: ProgramText | None = None
        self._offers = Offers()

    @property
    def repeated(self) -> bool:
        """Whether its key was used before, so that nothing is written."""
        return self.writer is None

    @property
    def stopped(self) -> bool:
        return self.ending is not None and self.ending.status == "stopped"

    def text(self, delta: str) -> None:
        self._write(lambda writer: self._text_of(writer).plain.write(delta))

    def raw_text(self, delta: str) -> None:
        """Adds text as a model wrote it, in which marks such as <think> are obeyed."""
        self._write(lambda writer: self._text_of(writer).raw.write(delta))

    def reasoning(self, delta: str) -> None:
        self._write(lambda writer: self._text_of(writer).reasoning.write(delta))

    def reset(self) -> None:
        self._text = None
        self._write(Writer.reset)

    def segment(self) -> None:
        self._write(lambda writer: self._text_of(writer).finish())
        self._text = None
        self._write(Writer.segment)

    def tool(self, tool: Tool) -> None:
        """A tool's status stands below the text so far, and the text after it is a new message."""
        if self.writer and tool.state == "running":
            self._write(lambda writer: self._text_of(writer).flush())
            if self.writer.open_segment.text.strip():
                self.segment()
        self._write(lambda writer: writer.tool(tool))

    def add_offers(self, offers: Offers) -> None:
        """Raises if the turn would then have too many, and adds none of them."""
        if self.open_writer():
            self._offers = self._offers.adding(offers)

    async def file(self, file: File) -> None:
        if writer := self.open_writer():
            if isinstance(file.data, bytes | bytearray):
                check_room_for([file], self._limits)
            name = safe_name(file)
            if problem := why_unsendable(file, self._limits):
                raise InvalidInput(f"The file {name} was not sent: {problem}")
            await until(self.ended, writer.file(File(name, bytes(file.data), true_mime(file))))

    def end(self, ending: ProgramEnding, error: LastwordError | None = None) -> ProgramEnding:
        """Returns the ending that holds."""
        if self.ending is None:
            self.ending, self.error = ending, error
            self.ended.set()
        return self.ending

    def break_off(self, cause: str, error: LastwordError | None = None) -> None:
        self.end(ProgramEnding("failed", cause=cause, is_broken_off=True), error)

    def cut_short(self, limit: LimitExceeded) -> None:
        self.end(_cut_short(limit), limit)

    async def keep(self, writer: Writer) -> None:
        """Stores the ending as soon as there is one, whatever the caller is busy with."""
        await until(self.ended, wait_for(writer.interrupted, writer.deadline - clock.monotonic()))
        if not writer.interrupted.is_set():
            most = time_limit(self._limits.turn_seconds)
            self.cut_short(TurnLimit(Notice("turn_limit.time", most=most)))
        ending = self.end(ProgramEnding("failed" if writer.closed else "stopped"))
        try:
            async with asyncio.timeout(FINAL_SECONDS):
                await self._store(writer, self._with_all_text(writer, ending))
        except TimeoutError:
            self.error = Unavailable(f"Redis was away for {FINAL_SECONDS} s at the turn's end")
        except Fenced:
            self.error = Fenced(
                f"turn {self.id} was closed as interrupted or taken over, since its writer seemed "
                "to be gone: was the event loop blocked, or Redis out of reach?"
            )
        except LastwordError as refusal:  # A scheduled turn is refused only now, if at all.
            self.error = refusal
        finally:
            writer.leave()

    def _with_all_text(self, writer: Writer, ending: ProgramEnding) -> ProgramEnding:
        """Writes the text that was held back, which may yet take the turn past its limit."""
        try:
            self._text_of(writer).finish(truncated=ending.status != "done")
        except LimitExceeded as limit:
            if ending.status == "done":
                self.ending, self.error = _cut_short(limit), limit
        return self.ending or ending

    async def _store(self, writer: Writer, ending: ProgramEnding) -> None:
        if isinstance(writer, ScheduledWriter) and (ending.is_broken_off or self.error):
            return  # Nobody has seen a word of it, so the caller can try again with the same key.
        fields = {"error": ending.cause} if ending.cause else {}
        if ending.is_broken_off and self._resume:
            await writer.save(fields)
            return
        segments = writer.segments if ending.segments is None else tuple(ending.segments)
        final = Final(segments, ending.status, tuple(writer.media), offers=self._offers)
        final = final.ending_with(ending.notice) if ending.notice else final
        await writer.finish(Closing(final), fields)
        metrics.TURNS.labels(ending.status).inc()

    def _text_of(self, writer: Writer) -> ProgramText:
        self._text = self._text or ProgramText(writer, self._limits)
        return self._text

    def open_writer(self) -> Writer | None:
        """The writer, or None if writes are to be dropped. Raises once the turn has ended."""
        if self.error:
            raise self.error
        if self.repeated or self.stopped:
            return None
        if self.ending:
            raise Fenced(f"turn {self.id} has ended")
        return self.writer

    def _write(self, action: Callable[[Writer], None]) -> None:
        if writer := self.open_writer():
            try:
                action(writer)
            except LimitExceeded as limit:
                self.cut_short(limit)
                raise


def _cut_short(limit: LimitExceeded) -> ProgramEnding:
    return ProgramEnding("truncated", cut_short(limit))

"""One turn while an outside agent writes it, and how it ends."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from lastword_producer.outside_text import OutsideText
from lastword_producer.scheduling import Draft
from lastword_producer.tools.base import ToolResult
from lastword_producer.tools.results import within
from lastword_producer.writer import Writer
from lastword_shared.errors import Fenced, InvalidInput, LastwordError, LimitExceeded, Unavailable
from lastword_shared.protocol.events import Final, Segment, Status, Tool
from lastword_shared.protocol.messages import File
from lastword_shared.runtime import metrics
from lastword_shared.runtime.role import wait_for
from lastword_shared.settings import Limits
from lastword_shared.store.intake import check_files
from lastword_shared.store.records import Closing

FINAL_SECONDS = 60
"""How long a final is held for a Redis that is away."""


@dataclass(frozen=True, slots=True)
class Ending:
    status: Status
    notice: str = ""
    cause: str = ""
    """For the operator. It quotes neither the text nor the caller's exception."""
    segments: Sequence[Segment] | None = None
    """In place of what was written."""
    is_broken_off: bool = False
    """The writer went away before it had come to an end, so its job may be tried again."""


class OutsideTurn:
    """The first ending wins: the caller's, the user's stop, or a limit's.

    After a stop, what is written is dropped. After a limit, writing raises it.
    """

    def __init__(self, turn: str, writer: Writer | None, limits: Limits, resume: bool) -> None:
        self.id = turn
        self.ending: Ending | None = None
        self.error: LastwordError | None = None
        self.ended = asyncio.Event()
        self.task = asyncio.current_task()
        self.writer, self._limits, self._resume = writer, limits, resume
        self._text: OutsideText | None = None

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

    async def file(self, file: File) -> None:
        if writer := self._open_writer():
            if isinstance(file.data, bytes | bytearray):
                check_files([file], self._limits)
            cleaned = within(self._limits, ToolResult("", files=(file,)))  # all but its size
            if cleaned.is_error:
                raise InvalidInput(cleaned.text.strip("[.]"))
            await until(self.ended, writer.file(cleaned.files[0]))

    def end(self, ending: Ending, error: LastwordError | None = None) -> Ending:
        """Returns the ending that holds."""
        if self.ending is None:
            self.ending, self.error = ending, error
            self.ended.set()
        return self.ending

    def break_off(self, cause: str, error: LastwordError | None = None) -> None:
        self.end(Ending("failed", cause=cause, is_broken_off=True), error)

    def cut_short(self, limit: LimitExceeded) -> None:
        self.end(_cut_short(limit), limit)

    async def keep(self, writer: Writer) -> None:
        """Stores the ending as soon as there is one, whatever the caller is busy with."""
        await until(self.ended, wait_for(writer.interrupted, writer.deadline - time.monotonic()))
        if not writer.interrupted.is_set():
            self.cut_short(LimitExceeded(f"a turn may take {self._limits.turn_seconds:g} s"))
        ending = self.end(Ending("failed" if writer.closed else "stopped"))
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
        except LastwordError as refusal:  # A draft is refused only now, as by a full schedule.
            self.error = refusal
        finally:
            writer.leave()

    def _with_all_text(self, writer: Writer, ending: Ending) -> Ending:
        """Writes the text that was held back, which may yet take the turn past its limit."""
        try:
            self._text_of(writer).finish(truncated=ending.status != "done")
        except LimitExceeded as limit:
            if ending.status == "done":
                self.ending, self.error = _cut_short(limit), limit
        return self.ending or ending

    async def _store(self, writer: Writer, ending: Ending) -> None:
        if isinstance(writer, Draft) and (ending.is_broken_off or self.error):
            return  # Nobody has seen a word of it, so the caller can try again with the same key.
        fields = {"error": ending.cause} if ending.cause else {}
        if ending.is_broken_off and self._resume:
            await writer.save(fields)
            return
        segments = writer.segments if ending.segments is None else tuple(ending.segments)
        final = Final(segments, ending.status, tuple(writer.media), ending.notice)
        await writer.finish(Closing(final), fields)
        metrics.TURNS.labels(ending.status).inc()

    def _text_of(self, writer: Writer) -> OutsideText:
        self._text = self._text or OutsideText(writer, self._limits)
        return self._text

    def _open_writer(self) -> Writer | None:
        if self.error:
            raise self.error
        if self.repeated or self.stopped:
            return None
        if self.ending:
            raise Fenced(f"turn {self.id} has ended")
        return self.writer

    def _write(self, action: Callable[[Writer], None]) -> None:
        if writer := self._open_writer():
            try:
                action(writer)
            except LimitExceeded as limit:
                self.cut_short(limit)
                raise


def _cut_short(limit: LimitExceeded) -> Ending:
    return Ending("truncated", f"✂️ The answer was cut short: {limit}.")


async def until(event: asyncio.Event, work: Awaitable[object]) -> None:
    """Does the work in this task, and cancels it if the event is set first."""

    async def interrupt() -> None:
        await event.wait()
        scope.reschedule(0)

    try:
        async with asyncio.timeout(None) as scope:
            watcher = asyncio.create_task(interrupt())
            try:
                await work
            finally:
                watcher.cancel()
    except TimeoutError:
        if not scope.expired():
            raise

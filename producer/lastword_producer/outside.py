"""What an agent that is not ours may do, whether it comes by Python, HTTP or standard input."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from lastword_producer.decoding import Channel
from lastword_producer.publisher import Publisher
from lastword_producer.tools.base import ToolResult
from lastword_producer.tools.results import within
from lastword_producer.writer import Writer
from lastword_shared.errors import (
    Fenced,
    InvalidInput,
    LastwordError,
    LimitExceeded,
    NotFound,
    Unavailable,
)
from lastword_shared.protocol.address import TERMINAL, Address
from lastword_shared.protocol.events import Final, Segment, Status, Tool
from lastword_shared.protocol.messages import File
from lastword_shared.protocol.turn import TurnRecord
from lastword_shared.runtime import metrics
from lastword_shared.runtime.role import cancel, wait_for
from lastword_shared.settings import Limits, Settings
from lastword_shared.store import Store
from lastword_shared.store.intake import Question, check_files
from lastword_shared.store.outage import SHORT_OUTAGE_SECONDS, briefly
from lastword_shared.store.records import Closing, turn_id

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


class OutsideTurn:
    """The first ending wins: the caller's, the user's stop, or a limit's.

    After a stop, what is written is dropped. After a limit, writing raises it.
    """

    def __init__(self, turn: str, writer: Writer | None, limits: Limits) -> None:
        self.id = turn
        self.ending: Ending | None = None
        self.error: LastwordError | None = None
        self.ended = asyncio.Event()
        self.task = asyncio.current_task()
        self.writer, self._limits = writer, limits
        self._channels: dict[Callable[[str], None], Channel] = {}

    @property
    def repeated(self) -> bool:
        """Whether its key was used before, so that nothing is written."""
        return self.writer is None

    @property
    def stopped(self) -> bool:
        return self.ending is not None and self.ending.status == "stopped"

    def text(self, delta: str) -> None:
        self._write(lambda writer: self._channel(writer.text).write(delta))

    def reasoning(self, delta: str) -> None:
        self._write(lambda writer: self._channel(writer.reasoning).write(delta))

    def reset(self) -> None:
        self._channels.clear()
        self._write(Writer.reset)

    def segment(self) -> None:
        self._write(Writer.segment)

    def tool(self, tool: Tool) -> None:
        """A tool's status stands below the text so far, and the text after it is a new message."""
        if self.writer and tool.state == "running" and self.writer.open_segment.text.strip():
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

    def cut_short(self, limit: LimitExceeded) -> None:
        self.end(Ending("truncated", f"✂️ The answer was cut short: {limit}."), limit)

    async def keep(self, writer: Writer) -> None:
        """Stores the final as soon as there is an ending, whatever the caller is busy with."""
        await until(self.ended, wait_for(writer.interrupted, writer.deadline - time.monotonic()))
        if not writer.interrupted.is_set():
            self.cut_short(LimitExceeded(f"a turn may take {self._limits.turn_seconds:g} s"))
        ending = self.end(Ending("failed" if writer.closed else "stopped"))
        for channel in self._channels.values():
            with suppress(LastwordError):
                channel.finish()
        segments = writer.segments if ending.segments is None else tuple(ending.segments)
        final = Final(segments, ending.status, tuple(writer.media), ending.notice)
        try:
            async with asyncio.timeout(FINAL_SECONDS):
                await writer.finish(Closing(final), {"error": ending.cause} if ending.cause else {})
            metrics.TURNS.labels(ending.status).inc()
        except TimeoutError:
            self.error = Unavailable(f"Redis was away for {FINAL_SECONDS} s at the turn's end")
        except Fenced:
            self.error = Fenced(
                f"turn {self.id} was closed as interrupted, since its writer seemed to be gone: "
                "was the event loop blocked, or Redis out of reach?"
            )

    def _channel(self, emit: Callable[[str], None]) -> Channel:
        """A string that was sliced in JavaScript may end in half of an emoji."""
        if emit not in self._channels:
            self._channels[emit] = Channel(emit)
        return self._channels[emit]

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


class Outside:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._publisher = Publisher(store, settings)
        self._open: dict[asyncio.Task[None], OutsideTurn] = {}

    @asynccontextmanager
    async def turn(self, chat: Address, key: str | None) -> AsyncIterator[OutsideTurn]:
        """The turn has its final when the block ends, however it ends."""
        _check_reach(chat)
        name = _turn_id("answer", chat, key)
        writer = await self._publisher.open(chat, name)
        turn = OutsideTurn(name, writer, self._publisher.limits)
        if writer is None:
            try:
                yield turn
            finally:
                turn.end(Ending("done"))
            return
        keeper = asyncio.create_task(turn.keep(writer))
        self._open[keeper] = turn
        keeper.add_done_callback(self._open.pop)
        try:
            yield turn
        except BaseException as error:
            turn.end(Ending("failed", cause=f"its writer raised {type(error).__name__}"))
            await asyncio.wait([keeper], timeout=SHORT_OUTAGE_SECONDS)
            raise
        turn.end(Ending("done"))
        await asyncio.wait([keeper])  # a caller who is cancelled now leaves it to finish
        if keeper.cancelled():
            raise Unavailable("the connection to Redis was closed before the turn's end was stored")
        keeper.result()
        if turn.error:
            raise turn.error

    async def catch_up(self, turn: OutsideTurn) -> None:
        """Lets other tasks run, and gives first words and markers time to reach Redis. The caller
        may be about to block the event loop, and they should show meanwhile."""
        if turn.writer:
            await self._publisher.catch_up(turn.writer)
        await asyncio.sleep(0)

    async def ask(self, chat: Address, text: str, key: str | None) -> str:
        _check_reach(chat)
        name = _turn_id("question", chat, key)  # random without a key, and then safe to repeat
        return await briefly(lambda: self._store.intake.accept(chat, Question(text), name))

    async def get(self, turn: str) -> TurnRecord:
        if record := await briefly(lambda: self._store.turns.get(turn)):
            return record
        raise NotFound(f"there is no turn {turn[:40]!r}, or it has expired")

    async def stop(self, chat: Address, turn: str | None = None) -> bool:
        """Stops `turn`, or else the oldest unfinished one. False if there was nothing to stop."""
        once = None if turn else turn_id(str(chat), None)
        return await briefly(lambda: self._store.intake.stop(chat, turn=turn, key=once)) != "idle"

    async def retry(self, turn: str) -> tuple[str, bool]:
        """Asks a failed turn again. Returns the new turn, and whether this call made it."""
        failed = await self.get(turn)
        _check_reach(Address.parse(failed.chat))
        return await briefly(lambda: self._store.retries.retry_failed(failed))

    async def drain(self, seconds: float) -> None:
        if self._open:
            await asyncio.wait(self._open, timeout=seconds)

    async def close(self) -> None:
        """Ends the turns that are still open as interrupted."""
        cause = "lastword shut down before the turn ended"
        for turn in self._open.values():
            turn.end(Ending("failed", cause=cause), Unavailable(cause))
        await self.drain(SHORT_OUTAGE_SECONDS)
        await cancel(*self._open)
        await self._publisher.close()


def _check_reach(chat: Address) -> None:
    if chat.account == TERMINAL:
        raise InvalidInput(
            f"nothing can be sent to {chat}: only `lastword chat` writes to a terminal's chat"
        )


def _turn_id(kind: str, chat: Address, key: str | None) -> str:
    """A caller's keys are kept apart from the platforms', and a question's from an answer's."""
    if not isinstance(key, str | None):
        raise InvalidInput(f"a key is a string, not {type(key).__name__}")
    return turn_id(f"{kind} {chat}", key)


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

"""One call of a served function, and the runs that are kept so that they can be rejoined."""

import asyncio
import inspect
import logging
from collections import Counter
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator
from contextlib import contextmanager

from .agent_turn import STOPPED, AgentTurn, Remarks
from .event_log import EventLog
from .question import Question
from .streams import Stream
from .values import Json

log = logging.getLogger(__name__)

PROTOCOL_VERSION = "1.0"
STOP_SECONDS = 4
"""A function that is cancelled has so long to clean up, and then its run ends without it."""
MOST_LIVE = 1000
MOST_ENDED = 10_000
RUN_BYTES = 64_000_000
ALL_BYTES = 256_000_000

Answer = Callable[[Question, AgentTurn], Awaitable[Stream | None] | AsyncIterable[object]]

_ABANDONED = {"type": "RUN_ERROR", "message": "nobody followed the run, so it was cancelled"}


class Run:
    def __init__(self, request: Json) -> None:
        """A RunAgentInput that is malformed raises one of `MALFORMED`."""
        self.id, self.events = request["runId"], EventLog()
        self._ids = {"threadId": request["threadId"], "runId": self.id}
        self._work: tuple[Question, AgentTurn] | None
        self._work = Question.of(request), AgentTurn(request, self.events)
        """It is let go at the end, since a question's files may be large."""
        self._is_cancelled = False
        self._last_if_cancelled: Json | None = None
        self._ended = asyncio.Event()

    @property
    def question(self) -> Question:
        assert self._work
        return self._work[0]

    @property
    def remarks(self) -> Remarks | None:
        """It is None once the run takes no more."""
        return self._work[1]._remarks if self._work and not self._is_cancelled else None

    def start(self, answer: Answer) -> asyncio.Task[None]:
        self._task = asyncio.create_task(self._call(answer))
        self._task.add_done_callback(lambda _: self._end(None))
        return self._task

    def cancel(self, last: Json | None) -> None:
        """Cancels the function. With no `last` event the stream breaks off, as in a crash."""
        if self._work and not self._is_cancelled:
            self._is_cancelled, self._last_if_cancelled = True, last
            loop = asyncio.get_running_loop()
            loop.call_soon(self._task.cancel)  # A task that is new then still opens its run.
            loop.call_later(STOP_SECONDS, self._end, None)

    async def stop(self, last: Json | None) -> None:
        self.cancel(last)
        await self._ended.wait()

    async def give_up(self) -> None:
        """Stops the run and drops its events, so that nobody rejoins it."""
        await self.stop(None)
        self.events.shrink_to(0)

    async def wait_for_function(self) -> None:
        await asyncio.wait([self._task])

    async def _call(self, answer: Answer) -> None:
        assert self._work
        question, turn = self._work
        self.events.add({"type": "RUN_STARTED", "protocolVersion": PROTOCOL_VERSION} | self._ids)
        if self._is_cancelled:
            return
        try:
            given = answer(question, turn)
            if (stream := await given if inspect.isawaitable(given) else given) is not None:
                await turn.stream(stream)
            self._end(turn._finish())
        except asyncio.CancelledError:
            pass  # A task that ends with it would keep the question in its traceback.
        except Exception as error:
            log.exception("the agent raised")
            # The error's own text may hold a secret, so it stays in this process's log.
            self._end({"type": "RUN_ERROR", "message": f"the agent raised {type(error).__name__}"})

    def _end(self, last: Json | None) -> None:
        if not self._work:
            return
        if last := self._last_if_cancelled if self._is_cancelled else last:
            self._work[1]._close()
            self.events.add(last | self._ids if last["type"] == "RUN_FINISHED" else last)
        self._work = None
        self.events.end()
        self._ended.set()


class Runs:
    """A live run is cancelled when nobody has followed it for `seconds`. One that has ended is
    kept for as long."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._live: dict[str, Run] = {}
        self._ended: dict[str, Run | None] = {}
        """The oldest comes first. None stands for a run that was stopped before it came."""
        self._with_events: dict[str, Run] = {}
        """These are the ended runs that still have events to drop."""
        self._followers: Counter[str] = Counter()
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._size = 0

    def get(self, run_id: str) -> Run | None:
        return self._live.get(run_id) or self._ended.get(run_id)

    @property
    def is_full(self) -> bool:
        return len(self._live) >= MOST_LIVE

    def start(self, run: Run, answer: Answer) -> None:
        was_stopped = run.id in self._ended
        self._forget(run.id)
        self._live[run.id] = run
        run.events.most_bytes, run.events.on_resize = RUN_BYTES, self._count
        run.start(answer).add_done_callback(lambda _: self._keep(run.id, self._live.pop(run.id)))
        if was_stopped:
            run.cancel(STOPPED)

    async def stop(self, run_id: str) -> None:
        if run := self.get(run_id):
            await run.stop(STOPPED)
        else:
            self._keep(run_id, None)

    async def close(self) -> None:
        await asyncio.gather(*(run.stop(None) for run in self._live.values()))

    @contextmanager
    def followed(self, run: Run) -> Iterator[None]:
        self._followers[run.id] += 1
        if run.id in self._live:
            self._clear_timer(run.id)
        try:
            yield
        finally:
            self._followers[run.id] -= 1
            if not self._followers[run.id]:
                del self._followers[run.id]
                if run.id in self._live:
                    self._set_timer(run.id, lambda: run.cancel(_ABANDONED))

    def _keep(self, run_id: str, run: Run | None) -> None:
        self._ended[run_id] = run
        if run:
            self._with_events[run_id] = run
        self._set_timer(run_id, lambda: self._forget(run_id))
        if len(self._ended) > MOST_ENDED:
            self._forget(next(iter(self._ended)))

    def _forget(self, run_id: str) -> None:
        self._clear_timer(run_id)
        self._ended.pop(run_id, None)
        self._drop_events(run_id)

    def _drop_events(self, run_id: str) -> None:
        if run := self._with_events.pop(run_id, None):
            run.events.most_bytes = 0  # What a follower is still reading goes when it has left.
            run.events.shrink_to(0)

    def _count(self, change: int) -> None:
        """Keeps all the events within `ALL_BYTES`: ended runs pay first, and then the largest."""
        self._size += change
        if change < 0:
            return
        while self._size > ALL_BYTES and self._with_events:
            self._drop_events(next(iter(self._with_events)))
        if self._size > ALL_BYTES:
            for events in sorted((r.events for r in self._live.values()), key=lambda e: -e.size):
                # It frees a tenth more than it must, so that few events pay for the sorting.
                events.shrink_to(events.size - (self._size - ALL_BYTES * 9 // 10))

    def _set_timer(self, run_id: str, action: Callable[[], None]) -> None:
        self._clear_timer(run_id)
        self._timers[run_id] = asyncio.get_running_loop().call_later(self._seconds, action)

    def _clear_timer(self, run_id: str) -> None:
        if timer := self._timers.pop(run_id, None):
            timer.cancel()

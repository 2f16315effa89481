"""One attempt at one turn, as its producer writes it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, takewhile
from typing import Protocol, TypeVar

from lastword_shared import clock
from lastword_shared.decoding import valid_text
from lastword_shared.errors import Fenced, LimitExceeded, Outdated
from lastword_shared.model.events import Media, Segment, Tool
from lastword_shared.model.messages import File
from lastword_shared.model.model_text import one_line
from lastword_shared.model.steps import FEW_STEPS, MOST_PLANNED, TITLE_CHARACTERS, PlanItem, Steps
from lastword_shared.model.turn_limits import TurnLimit
from lastword_shared.notices import Notice
from lastword_shared.redis.outage import retry_redis
from lastword_shared.settings import Limits
from lastword_shared.store import Store
from lastword_shared.store.turns.attempts import (
    BATCH_WEIGHT,
    Attempt,
    Batch,
    CallEntry,
    Closing,
    EventEntry,
    PublishVerdict,
    weight_of,
)

T = TypeVar("T")

EVENT_CHARACTERS = 32_000
"""A longer stretch of text becomes several events, so that a reader can take a few at a time."""
LATE_SECONDS = 120
"""A write is tried again for this long past the turn's deadline."""
MARKER_CHARACTERS = 200
"""What an event without text counts toward the turn's size, so that their number is bounded too."""
JOB_SEGMENT_CHARACTERS = 10
"""A job's segments count less, since they share messages."""
LISTED_CALLS = 200
"""So many calls have events of their own and a place in the final. Of later ones, only the first
of each tool has."""
STEPS_SECONDS = 10
"""A job's steps are published the less often the longer it has run, but at least so often."""
PROGRESS_CHARACTERS = 200
MOST_REPORTS = 1000
CALLS_AT_ONCE = 250
_WRITTEN = ("ok", "awaited", "stop")


class Outlet(Protocol):
    """What a writer needs of the publisher that carries its events to Redis."""

    store: Store
    limits: Limits
    threshold: int

    def has_news(self, writer: "Writer", urgent: bool) -> None: ...

    def forget(self, writer: "Writer") -> None: ...


class _Text:
    """Text that grows by deltas, and knows which of them have yet to become an event."""

    __slots__ = ("length", "parts", "taken")

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.length = 0
        self.taken = 0

    def take(self) -> str:
        fresh, self.taken = self.parts[self.taken :], len(self.parts)
        return "".join(fresh)

    def __str__(self) -> str:
        return "".join(self.parts)


class Writer:
    """Writing never waits for Redis. It raises `Fenced` once the turn has ended or has another
    producer, and `LimitExceeded` once the turn is full; the text that fitted is kept."""

    def __init__(
        self,
        publisher: Outlet,
        attempt: Attempt,
        segments: Sequence[Segment] = (),
        media: Sequence[Media] = (),
    ) -> None:
        self.attempt = attempt
        self.closed_segments = list(segments)
        self.media = list(media)
        self.interrupted = asyncio.Event()
        """Set when the user presses stop, and when the attempt is fenced."""
        self.awaited = asyncio.Event()
        """It is set at each renewal of the lease while questions wait behind the turn."""
        self.steps = Steps()
        self.closed = False
        self.erased_at: str | None = None
        """Storing raises `Outdated` once the conversation's `erased_at` differs from this."""
        self.deadline = clock.monotonic() + publisher.limits.turn_seconds
        self._publisher = publisher
        self._room = publisher.limits.turn_chars - sum(len(s.text) for s in segments)
        self._reasoning_room = publisher.limits.turn_chars
        self._reports_left = MOST_REPORTS
        self._listed: dict[str, Tool] = {}
        self._tools = Segment()
        self._text, self._reasoning = _Text(), _Text()
        self._fields: Mapping[str, str] | None = None
        self._seq = 0
        self._unconfirmed: list[EventEntry] = []
        self._calls = 0
        self._unconfirmed_calls: list[CallEntry] = []
        self._confirmed_segments = len(segments)
        self._confirmed_steps: Steps | None = None
        self._began_at = self._steps_due_at = clock.monotonic()
        self._sends_steps = False
        """Whether the steps hold more than the `tool` events tell."""

    @property
    def open_segment(self) -> Segment:
        return Segment(str(self._text), str(self._reasoning), self._tools.tools)

    @property
    def has_open_text(self) -> bool:
        return bool(self._text.parts or self._reasoning.parts)

    @property
    def segments(self) -> tuple[Segment, ...]:
        """The latest calls are among them in any case, so that a notice can name them."""
        last = self.open_segment
        for step in self.steps.latest if self.steps.count > LISTED_CALLS else ():
            last = last.with_tool(Tool(step.call, step.name, step.state))
        return (*self.closed_segments, last) if last != Segment() else tuple(self.closed_segments)

    def text(self, delta: str) -> None:
        self._check_open()
        fits = valid_text(delta)[: self._room]
        if fits:
            text, before = self._text, self._text.length
            text.parts.append(fits)
            text.length += len(fits)
            self._room -= len(fits)
            # The first delta goes at once, and so does the one that lets delivery open a message.
            opens = before == 0 or before < self._publisher.threshold <= text.length
            self._publisher.has_news(self, urgent=opens)
        if not self._room and len(fits) < len(delta):
            raise self._full()

    def reasoning(self, delta: str) -> None:
        """Reasoning past the turn's limit is dropped: it should not cost the answer."""
        self._check_open()
        if fits := valid_text(delta)[: self._reasoning_room]:
            self._reasoning.parts.append(fits)
            self._reasoning_room -= len(fits)
            self._publisher.has_news(self, urgent=len(self._reasoning.parts) == 1)

    def reset(self) -> None:
        """Withdraws the open segment's text and reasoning."""
        self._room += self._text.length
        self._text, self._reasoning = _Text(), _Text()
        self._mark("reset")

    def start_over(self) -> None:
        """Begins an attempt by withdrawing all that earlier ones said after its own segments."""
        self._mark("reset", "keep", str(len(self.closed_segments)))

    def withdraw(self, keep: int) -> None:
        """Withdraws all after the first `keep` closed segments, tools included."""
        self._room += self._text.length + sum(len(s.text) for s in self.closed_segments[keep:])
        del self.closed_segments[keep:]
        self._tools, self._text, self._reasoning = Segment(), _Text(), _Text()
        self.start_over()

    def restore(self, tools: Iterable[Tool], steps: Steps) -> None:
        """Goes on from a checkpoint's steps, and from the tools of its open segment."""
        for tool in tools:
            self._list(tool, cost=0)
        listed = [tool for each in (*self.closed_segments, self._tools) for tool in each.tools]
        self._listed = {tool.call: tool for tool in listed}
        self._sends_steps = steps != Steps().with_steps(tool.as_step() for tool in listed)
        self.steps = self._confirmed_steps = steps

    def show_steps(self) -> None:
        """Has the chat show the steps, in place of a line that says that the turn waits."""
        self._confirmed_steps, self._steps_due_at = None, 0
        self._steps_changed(say_more=True)

    def segment(self) -> None:
        """Closes the open segment, so that later text starts a new message."""
        is_job = self.steps.count > FEW_STEPS
        self._mark("segment", cost=JOB_SEGMENT_CHARACTERS if is_job else MARKER_CHARACTERS)
        self.closed_segments.append(self.open_segment)
        self._tools, self._text, self._reasoning = Segment(), _Text(), _Text()

    def tool(self, tool: Tool) -> None:
        self._check_open()
        tool = _bounded(tool)
        steps = self.steps.with_step(tool.as_step())
        if steps.count <= LISTED_CALLS or self._must_list(tool):
            self._list(tool)
        if steps.count > self.steps.count:
            self._calls += 1
            self._unconfirmed_calls.append((self._calls, tool.call, tool.name))
        self.steps = steps
        self._steps_changed(say_more=steps.count > LISTED_CALLS)

    def title(self, call: str, title: str) -> None:
        """Says what a call is about, after it has begun."""
        if step := self.steps.find(_bounded(Tool(call, "")).call):
            self.steps = self.steps.with_step(replace(step, title=_line(title, TITLE_CHARACTERS)))
            self._steps_changed(say_more=True)

    def plan(self, items: Sequence[PlanItem]) -> None:
        """Of a plan that is too long, the items around the first unfinished one are kept."""
        first = next((n for n, item in enumerate(items) if item.state != "done"), len(items))
        start = max(0, min(first - MOST_PLANNED // 2, len(items) - MOST_PLANNED))
        kept = items[start : start + MOST_PLANNED]
        plan = tuple(replace(item, text=_line(item.text, TITLE_CHARACTERS)) for item in kept)
        self.steps = replace(self.steps, plan=plan)
        self._steps_changed(say_more=True)

    def progress(self, tool: Tool, text: str) -> None:
        """Says how far a running tool is. Reports have a bound of their own, past which they are
        dropped: they should not cost the answer."""
        self._check_open()
        if self._reports_left and self.steps.count <= LISTED_CALLS:
            self._reports_left -= 1
            line = one_line(valid_text(text[:PROGRESS_CHARACTERS]))
            self._seal()
            self._add("tool", *_tool_fields(_bounded(tool)), "progress", line)
            self._publisher.has_news(self, urgent=False)

    async def file(self, file: File) -> None:
        """Stores a file, which reaches the chat after the text."""
        self._check_open()
        check_room_for([file], self._publisher.limits, already=len(self.media))
        name, mime = valid_text(file.name)[:200], valid_text(file.mime)[:100]
        media = Media(str(len(self.media)), name, mime)
        await self.store_file(media.ref, file.data)
        self._mark("media", "ref", media.ref, "name", media.name, "mime", media.mime)
        self.media.append(media)

    async def store_file(self, ref: str, data: bytes, *, for_request: bool = False) -> None:
        """Keeps bytes among the turn's files or its request's, for a later attempt."""
        attach, attempt = self._publisher.store.quota.attach, self.attempt
        await self._in_time(lambda: attach(attempt.turn, attempt.number, ref, data, for_request))

    async def save(self, fields: Mapping[str, str]) -> None:
        """Stores fields of the turn in one step with the events that are not yet written, such as
        a segment marker that was added just before."""
        await self._commit(fields)

    async def journal_calls(self) -> None:
        """Waits until the journal has the calls so far, so that no crash can hide one from it."""
        if self._publisher.store.settings.sink_names:
            await self._commit(None)

    async def finish(self, closing: Closing, fields: Mapping[str, str] | None = None) -> None:
        try:
            await self._commit(fields, closing)
        except Outdated:
            raise  # Its caller tries again.
        except BaseException:
            self.leave()
            raise
        self.leave()

    def leave(self) -> None:
        """Stops writing and renewing. Without a final, the turn is then resumed or closed."""
        self.closed = True
        self._publisher.forget(self)

    def batch(self, closing: Closing | None = None, renew: bool = False) -> Batch:
        """The oldest events that Redis has not confirmed. It drops what it already has.

        After an outage they may take several batches. The fields and the final go with the last.
        """
        self._seal()
        weights = accumulate(map(weight_of, self._unconfirmed), initial=0)
        count = sum(1 for _ in takewhile(BATCH_WEIGHT.__gt__, weights))
        events, calls = self._unconfirmed[:count], self._unconfirmed_calls[:CALLS_AT_ONCE]
        if self._leaves_more(batch := Batch(self.attempt, events, renew=renew, calls=calls)):
            self._publisher.has_news(self, urgent=False)
            return batch
        steps = self.steps if self._are_steps_due() else None
        fields, erased_at = self._fields, self.erased_at
        return Batch(self.attempt, events, fields, closing, renew, erased_at, steps, calls)

    def apply_verdict(self, batch: Batch, verdict: PublishVerdict) -> None:
        """Drops the events that Redis has confirmed, and acts on its verdict."""
        if batch.calls:
            self._unconfirmed_calls = [c for c in self._unconfirmed_calls if c > batch.calls[-1]]
        if verdict == "gap":
            self._publish_again()
        elif batch.events:
            last = int(batch.events[-1][0])
            while self._unconfirmed and int(self._unconfirmed[0][0]) <= last:
                match self._unconfirmed.pop(0):
                    case [_, "segment"]:
                        self._confirmed_segments += 1
                    case [_, "reset", "keep", keep]:
                        self._confirmed_segments = int(keep)
        if batch.steps and verdict in _WRITTEN:
            now = clock.monotonic()
            self._confirmed_steps = batch.steps
            self._steps_due_at = now + min((now - self._began_at) / 60, STEPS_SECONDS)
        if verdict == "awaited":
            self.awaited.set()
        if verdict == "fenced":
            self.leave()
        if verdict in ("stop", "fenced"):
            self.interrupted.set()

    async def _commit(
        self, fields: Mapping[str, str] | None, closing: Closing | None = None
    ) -> None:
        """Returns once Redis has the events so far, the fields and any final."""
        self._fields = fields
        while True:
            self._check_open()
            batch = self.batch(closing, renew=True)
            is_last = not self._leaves_more(batch)
            publish = partial(self._publisher.store.turns.publish, [batch])
            (verdict,) = await self._in_time(publish)
            self.apply_verdict(batch, verdict)
            if is_last and verdict in (*_WRITTEN, "outdated"):
                break
        self._fields = None
        if verdict == "outdated":
            raise Outdated(f"what turn {self.attempt.turn} has read or stored has changed since")

    def _leaves_more(self, batch: Batch) -> bool:
        has_more_calls = len(batch.calls) < len(self._unconfirmed_calls)
        return has_more_calls or len(batch.events) < len(self._unconfirmed)

    async def _in_time(self, action: Callable[[], Awaitable[T]]) -> T:
        """Waits out an outage, but not long past the turn's deadline, when its lease has ended."""
        try:
            return await in_time(action, self.deadline + LATE_SECONDS - clock.monotonic())
        except Fenced:
            self.leave()
            raise

    def _publish_again(self) -> None:
        """Redis lost events that it had confirmed, so the open segment is said afresh."""
        self._seal()
        self._unconfirmed.clear()
        self._confirmed_steps = None
        self._add("reset")
        for index, segment in enumerate([*self.closed_segments, self.open_segment]):
            if index < self._confirmed_segments:
                continue
            for tool in segment.tools:
                self._add("tool", *_tool_fields(tool))
            self._add_text(segment.reasoning, segment.text)
            if index < len(self.closed_segments):
                self._add("segment")
        self._publisher.has_news(self, urgent=False)

    def _must_list(self, tool: Tool) -> bool:
        """A listed call gets its end, and a notice must be able to name each tool that has run."""
        if (known := self._listed.get(tool.call)) and known.state == "running":
            return True
        is_new = all(tool.name != each.name for each in self._listed.values())
        return is_new and len(self._listed) < 2 * LISTED_CALLS

    def _list(self, tool: Tool, cost: int = MARKER_CHARACTERS) -> None:
        self._mark("tool", *_tool_fields(tool), cost=cost)
        self._listed[tool.call] = tool
        self._tools = self._tools.with_tool(tool)

    def _are_steps_due(self) -> bool:
        """Those that are held back go with a later renewal of the lease."""
        is_new = self._sends_steps and self.steps is not self._confirmed_steps
        return is_new and clock.monotonic() >= self._steps_due_at

    def _steps_changed(self, say_more: bool) -> None:
        self._sends_steps |= say_more
        if self._sends_steps:
            self._publisher.has_news(self, urgent=False)

    def _mark(self, kind: str, *fields: str, cost: int = MARKER_CHARACTERS) -> None:
        self._check_open()
        if not self._room:
            raise self._full()
        self._room = max(0, self._room - cost)
        self._seal()
        self._add(kind, *fields)
        self._publisher.has_news(self, urgent=True)

    def _seal(self) -> None:
        self._add_text(self._reasoning.take(), self._text.take())

    def _add_text(self, reasoning: str, text: str) -> None:
        for kind, whole in (("reasoning", reasoning), ("delta", text)):
            for start in range(0, len(whole), EVENT_CHARACTERS):
                self._add(kind, "text", whole[start : start + EVENT_CHARACTERS])

    def _add(self, kind: str, *fields: str) -> None:
        self._seq += 1
        self._unconfirmed.append([self._seq, kind, *fields])

    def _check_open(self) -> None:
        if self.closed:
            raise Fenced(f"turn {self.attempt.turn} has ended, or has another producer")

    def _full(self) -> LimitExceeded:
        return TurnLimit(Notice("turn_limit.characters", most=self._publisher.limits.turn_chars))


def check_room_for(files: Sequence[File], limits: Limits, already: int = 0) -> None:
    """Raises if an answer that has `already` files cannot take these too."""
    if already + len(files) > limits.files_per_turn:
        raise TurnLimit(Notice("turn_limit.files", most=limits.files_per_turn))
    if any(len(file.data) > limits.file_bytes for file in files):
        raise TurnLimit(Notice("turn_limit.file_bytes", most=limits.file_bytes))


def _bounded(tool: Tool) -> Tool:
    return Tool(valid_text(tool.call)[:128], valid_text(tool.name)[:64], tool.state)


def _line(text: str, characters: int) -> str:
    line = " ".join(one_line(valid_text(text[: 10 * characters])).split())
    return line if len(line) <= characters else f"{line[: characters - 1]}…"


async def in_time(action: Callable[[], Awaitable[T]], seconds: float) -> T:
    """Waits out an outage for so long. After that the turn is left to another attempt."""
    try:
        async with asyncio.timeout(seconds):
            return await retry_redis(action)
    except TimeoutError:
        raise Fenced("the turn could not reach Redis in time") from None


def _tool_fields(tool: Tool) -> tuple[str, ...]:
    return "call", tool.call, "name", tool.name, "state", tool.state

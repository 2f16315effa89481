"""Events over HTTP: in as lines of JSON, and out as server-sent events. See docs/events.md."""

import asyncio
import json
import re
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import asdict
from typing import Annotated, Literal, NotRequired, Self, assert_never

import orjson
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from typing_extensions import TypedDict

from lastword_producer.operations.callers import Caller
from lastword_producer.writing.program_turn import NEEDS_AN_APPROVAL, ProgramEnding, ProgramTurn
from lastword_producer.writing.writer import MARKER_CHARACTERS
from lastword_shared.decoding import valid_json, valid_value
from lastword_shared.errors import InvalidInput, LimitExceeded, describe_invalid
from lastword_shared.model.address import Address
from lastword_shared.model.events import (
    Decided,
    Event,
    Final,
    Finished,
    MediaAdded,
    Postponed,
    ReasoningAdded,
    Segment,
    SegmentClosed,
    SegmentReset,
    Started,
    Status,
    StepsChanged,
    TextAdded,
    Tool,
    ToolChanged,
    ToolState,
    Unrecognised,
)
from lastword_shared.model.given_offers import GivenOffers
from lastword_shared.model.messages import File
from lastword_shared.model.turn_limits import TurnLimit
from lastword_shared.notices import Notice
from lastword_shared.settings import Limits
from lastword_shared.store.turns.follow import Followers, Position
from .body import check_values

LINE_CHARS = 1_000_000
"""Beside the room that a file takes in base64."""
LONG_LINE_CHARS = 250_000
"""A line that has not ended by then waits for room in the process before more of it is read."""
IDLE_EVENTS = 50_000
"""How many events may add nothing to a turn. The turn's own limits bound all others."""

_NOT_BLANK = re.compile(r"\S[^\n]*")

_TYPES = "type must be start, delta, reasoning, tool, segment, media, offers, reset or final"


class _Line(BaseModel):
    model_config = ConfigDict(val_json_bytes="base64")

    v: Literal[1] = 1


class TextLine(_Line):
    type: Literal["delta", "reasoning"]
    text: str
    raw: bool = False


class MarkerLine(_Line):
    type: Literal["start", "segment", "reset"]


class ToolLine(_Line):
    type: Literal["tool"]
    name: str
    call: str = ""
    state: ToolState = "running"


class MediaLine(_Line):
    type: Literal["media"]
    name: str
    mime: str = "application/octet-stream"
    data: bytes


class OffersLine(GivenOffers):
    type: Literal["offers"]
    v: Literal[1] = 1


class FinalFields(BaseModel):
    """It overrides the deltas, so a misspelt field, also in a segment, must not pass as unknown."""

    model_config = ConfigDict(extra="forbid")

    media: object = None
    """Skipped, so that a final that was followed can be sent on as it is."""
    prompts: object = None
    """These are skipped too, since a prompt is offered by a route of its own."""
    answered_in: object = None
    """It is skipped too, since it tells of the turn that was followed and not of this one."""
    notices: object = None
    says: object = None
    """These two are skipped as well, since only the bot has sentences of its own."""
    status: Status = "done"
    needs_approval: bool = False
    """Whether the notice is to say that the program's own agent has paused for an approval."""
    offers: GivenOffers = GivenOffers()
    notice: Annotated[str, Field(max_length=500)] = ""
    segments: tuple[Segment, ...] | None = None


def _unquoted(final: object) -> object:
    """In the Redis stream, a final is JSON in a string."""
    if not isinstance(final, str):
        return final
    try:
        return valid_value(json.loads(check_values(final)))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


class FinalLine(_Line):
    model_config = ConfigDict(extra="allow")

    type: Literal["final"]
    final: Annotated[FinalFields, BeforeValidator(_unquoted)] = FinalFields()

    @model_validator(mode="after")
    def _nothing_misplaced(self) -> Self:
        """Skipped as unknown, a `status` beside `final` would pass a failure off as done."""
        if (self.model_extra or {}).keys() - {"id", "turn", "attempt", "seq", "first"}:
            raise ValueError('write {"type": "final", "final": {"status": ..., "segments": ...}}')
        return self


EventLine = TextLine | MarkerLine | ToolLine | MediaLine | OffersLine | FinalLine
LINES = Annotated[EventLine, Field(discriminator="type")]
LINE: TypeAdapter[EventLine] = TypeAdapter(LINES)


async def write(
    body: AsyncIterable[str],
    turn: ProgramTurn,
    limits: Limits,
    reserve: Callable[[], AbstractAsyncContextManager[None]],
) -> None:
    """Ends with the body, or at a `final`. `reserve` gives the room for a long line."""
    lines, writer = _Lines(LINE_CHARS + limits.file_bytes * 4 // 3), _Writer(turn, limits)
    async with AsyncExitStack() as room:
        has_room = False
        async for text in body:
            await writer.write(lines.feed(text))
            if turn.ending:
                return
            if has_room != (lines.pending > LONG_LINE_CHARS):
                await (room.aclose() if has_room else room.enter_async_context(reserve()))
                has_room = not has_room
        await writer.write(lines.feed("\n"))


class _Writer:
    def __init__(self, turn: ProgramTurn, limits: Limits) -> None:
        self._turn, self._limits = turn, limits
        self._events = self._idle_events = 0

    async def write(self, lines: Iterator[tuple[int, str]]) -> None:
        """Applies the lines to the turn, until one of them ends it."""
        for number, text in lines:
            try:
                line = _parse(check_values(text))
            except ValidationError as error:
                problem = describe_invalid(error)
                problem = _TYPES if problem == "it: its type is missing or unknown" else problem
                raise InvalidInput(f"line {number}: {problem}") from None
            if isinstance(line, OffersLine | FinalLine):
                self._add_offers(
                    number, line if isinstance(line, OffersLine) else line.final.offers
                )
            await _apply(line, self._turn, self._limits)
            if self._turn.ending:
                return
            self._events += 1
            is_empty = isinstance(line, TextLine) and not line.text
            self._idle_events += is_empty or line.type in ("start", "offers")
            if self._idle_events > IDLE_EVENTS:
                raise LimitExceeded(f"a request may have {IDLE_EVENTS:,} events that add nothing")
            if not self._events % 100:
                await asyncio.sleep(0)  # A body that is all here must not keep others waiting.

    def _add_offers(self, number: int, given: GivenOffers) -> None:
        """An offer past a limit is a mistake in its line, and no answer that has grown too long."""
        try:
            self._turn.add_offers(given.offers)
        except (InvalidInput, LimitExceeded) as problem:
            if problem is self._turn.error:
                raise
            raise InvalidInput(f"line {number}: {problem}") from None


def _parse(text: str) -> EventLine:
    try:
        return LINE.validate_json(text)
    except ValidationError as error:
        # pydantic refuses half of a surrogate pair, whose other half may be in the next delta.
        try:
            fields = json.loads(text)
            mended = valid_json(fields)
        except (ValueError, RecursionError):
            raise error from None
    line = LINE.validate_json(mended)
    if isinstance(line, TextLine):
        line.text = fields["text"]
    return line


async def _apply(line: EventLine, turn: ProgramTurn, limits: Limits) -> None:
    match line:
        case TextLine(type="delta", raw=True):
            turn.raw_text(line.text)
        case TextLine(type="delta"):
            turn.text(line.text)
        case TextLine():
            turn.reasoning(line.text)
        case MarkerLine(type="segment"):
            turn.segment()
        case MarkerLine(type="reset"):
            turn.reset()
        case ToolLine():
            turn.tool(Tool(line.call or line.name, line.name, line.state))
        case MediaLine():
            await turn.file(File(line.name, line.data, line.mime))
        case FinalLine(final=final):
            segments = final.segments or ()
            _check_size(segments, limits)
            # Many encoders write an empty list for one that is unset, and that must erase nothing.
            has_text = any(segment.text.strip() for segment in segments)
            said = segments if has_text else None
            own = NEEDS_AN_APPROVAL if final.needs_approval else None
            notice = Notice.verbatim(final.notice) if final.notice else own
            turn.end(ProgramEnding(final.status, notice, segments=said))


def _check_size(segments: tuple[Segment, ...], limits: Limits) -> None:
    tools = [tool for segment in segments for tool in segment.tools]
    text = sum(len(segment.text) for segment in segments) + MARKER_CHARACTERS * len(segments[1:])
    text += sum(max(MARKER_CHARACTERS, len(tool.call + tool.name)) for tool in tools)
    if max(text, sum(len(segment.reasoning) for segment in segments)) > limits.turn_chars:
        raise TurnLimit(Notice("turn_limit.characters", most=limits.turn_chars))


class _Lines:
    """Cuts a text into lines as it arrives."""

    def __init__(self, longest: int) -> None:
        self.pending = 0
        """How many characters there are of a line that has not ended."""
        self._longest, self._number = longest, 1
        self._unfinished: list[str] = []

    def feed(self, text: str) -> Iterator[tuple[int, str]]:
        """Yields each line that this ends, with its number. Blank ones are skipped in bulk."""
        head, newline, tail = text.rpartition("\n")
        if newline:
            block, counted = "".join([*self._unfinished, head]), 0
            self._unfinished, self.pending = [], 0
            for line in _NOT_BLANK.finditer(block):
                self._number += block.count("\n", counted, line.start())
                counted = line.end()
                self._check_length(len(line[0]))
                yield self._number, line[0]
            self._number += block.count("\n", counted) + 1
        self._unfinished.append(tail)
        self.pending += len(tail)
        self._check_length(self.pending)

    def _check_length(self, length: int) -> None:
        if length > self._longest:
            raise LimitExceeded(f"line {self._number} is over {self._longest:,} characters")


KEEP_ALIVE_SECONDS = 10
HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-store",
    "X-Accel-Buffering": "no",  # or nginx holds the events back
}
_KEEP_ALIVE = b": keep-alive\n\n"


class SentEvent(TypedDict):
    """The data of one server-sent event. docs/events.md says which fields each type has."""

    v: int
    turn: str
    attempt: int
    seq: int
    type: str
    text: NotRequired[str]
    notice: NotRequired[Notice]
    first: NotRequired[bool]
    final: NotRequired[Final]


async def relay(
    followers: Followers,
    chat: Address,
    after: Position,
    caller: Caller,
    send: Callable[[bytes], Awaitable[None]],
) -> None:
    """Runs until a write finds that the client has left."""
    await send(_KEEP_ALIVE)
    while True:
        try:
            async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                events, after = await followers.read(chat, after)
        except TimeoutError:
            events = []
        await send(b"".join(_frame(event, caller) for event in events) or _KEEP_ALIVE)


def _frame(event: Event, caller: Caller) -> bytes:
    fields: dict[str, object] = {
        name: getattr(event, name) for name in ("v", "turn", "attempt", "seq", "type")
    }
    match event:
        case Postponed():
            fields |= {"text": event.text} | ({"notice": event.notice} if event.notice else {})
        case TextAdded() | ReasoningAdded() | Unrecognised():
            fields |= {"text": event.text} if event.text else {}
        case ToolChanged():
            fields |= asdict(event.tool) | ({"progress": event.progress} if event.progress else {})
        case StepsChanged():
            fields["steps"] = event.steps
        case MediaAdded():
            fields |= asdict(event.media)
        case Finished():
            final = fields["final"] = event.final.as_json()
            if event.final.prompts:
                final["prompts"] = [asdict(prompt) for prompt in event.final.prompts]
                caller.hide_other_chats(final["prompts"])
        case Decided():
            fields |= {"prompt": event.prompt, "decision": event.decision}
        case SegmentReset():
            fields |= {} if event.keep is None else {"keep": event.keep}
        case Started() | SegmentClosed():
            pass
        case _:
            assert_never(event)
    if event.first:
        fields["first"] = True
    name = event.type if event.type.isidentifier() else "message"
    return f"id: {event.id}\nevent: {name}\ndata: ".encode() + orjson.dumps(fields) + b"\n\n"

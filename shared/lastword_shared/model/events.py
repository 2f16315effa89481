"""The event format: what a producer appends to a chat's stream. See docs/events.md."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, Self

from lastword_shared import codec
from lastword_shared.notices import ENGLISH, Notice, Wording
from lastword_shared.notices.stored import StoredNotice, StoredNotices, read_notice
from .offers import Offers
from .prompts import Decision, Prompt
from .steps import Step, Steps

VERSION = 1
"""It is the `v` of every event. A reader skips all but the head of one that is newer."""

Status = Literal["done", "stopped", "truncated", "failed"]
ToolState = Literal["running", "done", "failed"]


@dataclass(frozen=True, slots=True)
class Tool:
    call: str
    name: str
    state: ToolState = "running"

    def as_step(self, title: str = "") -> Step:
        return Step(self.call, self.name, self.state, title)


@dataclass(frozen=True, slots=True)
class Media:
    """A file whose bytes are stored with its turn, under `ref`."""

    ref: str
    name: str
    mime: str


@dataclass(frozen=True, slots=True)
class Segment:
    """A stretch of the answer, after the tools that ran before it."""

    text: str = ""
    reasoning: str = ""
    tools: tuple[Tool, ...] = ()

    def with_tool(self, tool: Tool) -> "Segment":
        tools = {known.call: known for known in self.tools} | {tool.call: tool}
        return Segment(self.text, self.reasoning, tuple(tools.values()))


@dataclass(frozen=True, slots=True)
class Final:
    """All that a turn said. It overrides the deltas, and is enough to deliver the turn."""

    segments: tuple[Segment, ...] = ()
    status: Status = "done"
    media: tuple[Media, ...] = ()
    notice: str = ""
    """Shown after the text, in place of the usual words for a status other than `done`."""
    prompts: tuple[Prompt, ...] = ()
    """What the turn asks of a person. They are shown last."""
    answered_in: str = ""
    """A message that steered an answer has no text of its own, and names that answer's turn."""
    offers: Offers = field(default_factory=Offers)
    notices: StoredNotices = field(default=(), compare=False)
    says: StoredNotice = field(default=None, compare=False)
    """Where `notice` or each text is the bot's own, it is the English of these. A chat gets
    them in its language."""

    @classmethod
    def saying(cls, notice: Notice) -> Self:
        """A turn that is one of the bot's own sentences."""
        return cls((Segment(str(notice)),), says=notice)

    def ending_with(self, *notices: Notice) -> Self:
        """The same, with these in the place of its ending."""
        return replace(self, notice=ENGLISH.say(*notices), notices=notices)

    def offering(self, thumbs: bool) -> Offers:
        """Its offers, with `thumbs` if it is a whole answer and has not said whether it has any."""
        is_whole = self.status == "done" and not self.prompts and bool(self.text)
        is_added = thumbs and is_whole and self.offers.feedback is None
        return replace(self.offers, feedback=True) if is_added else self.offers

    def in_words(self, wording: Wording) -> Self:
        """The same, with the bot's own sentences as a chat is to read them."""
        said = wording.say(self.says) if self.says else ""
        segments = tuple(replace(s, text=said) if said and s.text else s for s in self.segments)
        return replace(self, segments=segments, notice=wording.say(*self.endings))

    @property
    def text(self) -> str:
        return "\n\n".join(segment.text for segment in self.segments if segment.text.strip())

    @property
    def ending(self) -> str:
        """What tells the reader that the answer is not whole; empty if it is."""
        return self.notice or ENGLISH.say(*self.endings)

    @property
    def endings(self) -> tuple[Notice, ...]:
        if self.notice:
            return self.notices or (Notice.verbatim(self.notice),)
        return _ENDINGS[self.status]

    def as_json(self) -> dict[str, object]:
        """Its stored and documented form, which leaves out the rarer fields when they are empty."""
        rarer = ("prompts", "answered_in", "offers", "notices", "says")
        return {
            "segments": self.segments,
            "status": self.status,
            "media": self.media,
            "notice": self.notice,
        } | {name: value for name in rarer if (value := getattr(self, name))}


_ENDINGS: dict[Status, tuple[Notice, ...]] = {
    "done": (),
    "stopped": (Notice("ending.stopped"),),
    "truncated": (Notice("ending.truncated"),),
    "failed": (Notice("ending.failed"),),
}


@dataclass(frozen=True, slots=True)
class _Head:
    """What every event has."""

    id: str
    """It is the entry's id in the stream."""
    turn: str
    attempt: int
    seq: int
    v: int = field(default=VERSION, kw_only=True)
    first: bool = field(default=False, kw_only=True)
    """It is true on the one event that brings the turn's first text."""


@dataclass(frozen=True, slots=True)
class Started(_Head):
    type: ClassVar[str] = "start"


@dataclass(frozen=True, slots=True)
class TextAdded(_Head):
    type: ClassVar[str] = "delta"
    text: str


@dataclass(frozen=True, slots=True)
class ReasoningAdded(_Head):
    type: ClassVar[str] = "reasoning"
    text: str


@dataclass(frozen=True, slots=True)
class ToolChanged(_Head):
    type: ClassVar[str] = "tool"
    tool: Tool
    progress: str = ""
    """What a running tool says of its work. It holds until the next event of this type."""


@dataclass(frozen=True, slots=True)
class StepsChanged(_Head):
    """It says what `tool` events do not. It has no seq of its own, and replaces the turn's last one
    in the stream."""

    type: ClassVar[str] = "steps"
    steps: Steps


@dataclass(frozen=True, slots=True)
class MediaAdded(_Head):
    type: ClassVar[str] = "media"
    media: Media


@dataclass(frozen=True, slots=True)
class SegmentClosed(_Head):
    type: ClassVar[str] = "segment"


@dataclass(frozen=True, slots=True)
class SegmentReset(_Head):
    type: ClassVar[str] = "reset"
    keep: int | None = None
    """If it is set, only so many closed segments stay, and the open one loses its tools too."""


@dataclass(frozen=True, slots=True)
class Postponed(_Head):
    """The turn waits for a model, as `text` says. That holds until it has something new to show."""

    type: ClassVar[str] = "waiting"
    text: str
    notice: Notice | None = field(default=None, compare=False)
    """If it is there, `text` is its English."""


@dataclass(frozen=True, slots=True)
class Finished(_Head):
    type: ClassVar[str] = "final"
    final: Final


@dataclass(frozen=True, slots=True)
class Decided(_Head):
    """One of the final's prompts has its decision. Only this type of event follows a final."""

    type: ClassVar[str] = "decision"
    prompt: str
    decision: Decision


@dataclass(frozen=True, slots=True)
class Unrecognised(_Head):
    """Its type or its version is newer than this code. It keeps its place in the sequence."""

    type: str
    text: str = ""


Event = (
    Started
    | TextAdded
    | ReasoningAdded
    | ToolChanged
    | StepsChanged
    | MediaAdded
    | SegmentClosed
    | SegmentReset
    | Postponed
    | Finished
    | Decided
    | Unrecognised
)


def read_event(entry_id: str, fields: Mapping[str, str]) -> Event:
    """Raises ValueError for an entry that is no event. Of a newer version it reads the head."""
    try:
        kind, version = fields["type"], int(fields["v"])
        head = entry_id, fields["turn"], int(fields["attempt"]), int(fields["seq"])
        text, first = fields.get("text", ""), "first" in fields
        match kind:
            case _ if version > VERSION:
                return Unrecognised(*head, kind, v=version)
            case TextAdded.type:
                return TextAdded(*head, text, v=version, first=first)
            case ReasoningAdded.type:
                return ReasoningAdded(*head, text, v=version)
            case Started.type:
                return Started(*head, v=version)
            case ToolChanged.type:
                tool = codec.convert(Tool, fields)
                return ToolChanged(*head, tool, fields.get("progress", ""), v=version)
            case StepsChanged.type:
                return StepsChanged(*head, codec.load(Steps, fields["steps"]), v=version)
            case MediaAdded.type:
                return MediaAdded(*head, codec.convert(Media, fields), v=version)
            case SegmentClosed.type:
                return SegmentClosed(*head, v=version)
            case SegmentReset.type:
                keep = int(fields["keep"]) if "keep" in fields else None
                return SegmentReset(*head, keep, v=version)
            case Postponed.type:
                notice = read_notice(fields["notice"]) if "notice" in fields else None
                return Postponed(*head, text, notice, v=version)
            case Finished.type:
                return Finished(*head, codec.load(Final, fields["final"]), v=version, first=first)
            case Decided.type:
                decision = codec.load(Decision, fields["decision"])
                return Decided(*head, fields["prompt"], decision, v=version)
            case _:
                return Unrecognised(*head, kind, text, v=version, first=first)
    except KeyError as missing:
        raise ValueError(f"the entry has no field {missing}") from None


def entry_order(entry_id: str) -> tuple[int, int]:
    """Stream ids do not sort as text."""
    milliseconds, _, count = entry_id.partition("-")
    return int(milliseconds), int(count or 0)


def id_before(entry_id: str) -> str:
    """The highest stream id below this one. A read that starts after it gets this entry too."""
    milliseconds, count = entry_order(entry_id)
    return f"{milliseconds}-{count - 1}" if count else f"{milliseconds - 1}-{2**64 - 1}"

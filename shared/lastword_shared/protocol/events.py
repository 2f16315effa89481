"""The event format: what a producer appends to a chat's stream. See docs/events.md."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

from lastword_shared import codec

VERSION = 1

Status = Literal["done", "stopped", "truncated", "failed"]
ToolState = Literal["running", "done", "failed"]


@dataclass(frozen=True, slots=True)
class Tool:
    call: str
    name: str
    state: ToolState = "running"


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

    @property
    def text(self) -> str:
        return "\n\n".join(segment.text for segment in self.segments if segment.text.strip())

    @property
    def ending(self) -> str:
        """What tells the reader that the answer is not whole; empty if it is."""
        return self.notice or _ENDINGS[self.status]


_ENDINGS: dict[Status, str] = {
    "done": "",
    "stopped": "⏹ Stopped.",
    "truncated": "✂️ The answer was cut short.",
    "failed": "⚠️ The answer was interrupted.",
}


@dataclass(frozen=True, slots=True)
class Event:
    id: str
    """Its entry id in the stream."""
    turn: str
    attempt: int
    seq: int
    type: str
    """start, delta, reasoning, tool, segment, media, reset or final. Skip any other."""
    v: int = VERSION
    text: str = ""
    first: bool = False
    """True on the one event that brings the turn's first text."""
    tool: Tool | None = None
    media: Media | None = None
    final: Final | None = None

    @classmethod
    def from_fields(cls, entry_id: str, fields: Mapping[str, str]) -> Self:
        """Raises ValueError for an entry that is no event. Of a newer version it reads the head."""
        try:
            kind, version = fields["type"], int(fields["v"])
            head = entry_id, fields["turn"], int(fields["attempt"]), int(fields["seq"]), kind
            if version > VERSION:
                return cls(*head, version)
            return cls(
                *head,
                version,
                fields.get("text", ""),
                "first" in fields,
                codec.convert(Tool, fields) if kind == "tool" else None,
                codec.convert(Media, fields) if kind == "media" else None,
                codec.load(Final, fields["final"]) if kind == "final" else None,
            )
        except KeyError as missing:
            raise ValueError(f"the entry has no field {missing}") from None


def entry_order(entry_id: str) -> tuple[int, int]:
    """Stream ids do not sort as text."""
    milliseconds, _, count = entry_id.partition("-")
    return int(milliseconds), int(count or 0)


def draft_id(turn: str) -> int:
    """The number of a turn's native draft, by which a press of its Stop button names the turn."""
    return zlib.crc32(turn.encode()) % (2**31 - 1) + 1


def valid_text(text: str) -> str:
    """The text with surrogate pairs joined and lone surrogates replaced, so that it encodes."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")

"""What to add to an output that cannot take anything back, for it to match a transcript."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from lastword.terminal.safe import printable
from lastword_shared.protocol.events import Segment, Tool
from lastword_workers.delivery.fold import Transcript

Kind = Literal["reasoning", "answer"]


@dataclass(frozen=True, slots=True)
class Open:
    kind: Kind


@dataclass(frozen=True, slots=True)
class Add:
    text: str


@dataclass(frozen=True, slots=True)
class Close:
    pass


@dataclass(frozen=True, slots=True)
class Withdraw:
    """Text that was shown no longer stands. It closes the open box, if there is one."""


Step = Open | Add | Close | Withdraw | Tool
_Part = tuple[int, Kind]
"""The reasoning or the answer of the segment with that number."""


@dataclass
class Progress:
    """A retry that says the same words again adds nothing until it has passed what was shown."""

    reasoning: bool = False
    _shown: dict[_Part, str] = field(default_factory=dict)
    _tools: set[tuple[int, str]] = field(default_factory=set)
    _box: _Part | None = None

    def steps(self, transcript: Transcript) -> Iterator[Step]:
        segments = [*transcript.closed, transcript.open]
        if transcript.final:  # it may have fewer segments than were shown
            segments += [Segment() for number, _ in self._shown if number >= len(segments)]
        for number, segment in enumerate(segments):
            whole = transcript.final is not None or number < len(transcript.closed)
            for tool in segment.tools:
                if (whole or tool.state != "running") and (number, tool.call) not in self._tools:
                    self._tools.add((number, tool.call))
                    yield from self._close()
                    yield tool
            answer = printable(segment.text).lstrip()
            if self.reasoning and (number, "answer") not in self._shown:
                reasoning = printable(segment.reasoning).lstrip()
                yield from self._match((number, "reasoning"), reasoning, whole or bool(answer))
            yield from self._match((number, "answer"), answer, whole)

    def _match(self, part: _Part, text: str, whole: bool) -> Iterator[Step]:
        shown = self._shown.get(part, "")
        if not whole and shown.startswith(text):
            return
        if shown and not text.startswith(shown) and text.rstrip() != shown.rstrip():
            if self._box != part:
                yield from self._close()
            self._box, shown = None, ""
            del self._shown[part]
            yield Withdraw()
        if fresh := text[len(shown) :]:
            if self._box != part:
                yield from self._close()
                self._box = part
                yield Open(part[1])
            self._shown[part] = text
            yield Add(fresh)
        if whole and self._box == part:
            yield from self._close()

    def _close(self) -> Iterator[Step]:
        if self._box:
            self._box = None
            yield Close()

"""What to add to an output that cannot take anything back, for it to match a transcript."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from lastword_shared.model.events import Segment, Tool
from lastword_workers.delivery.fold import Transcript
from .safe import PrintableStream

OutputKind = Literal["reasoning", "answer"]


@dataclass(frozen=True, slots=True)
class Open:
    kind: OutputKind


@dataclass(frozen=True, slots=True)
class Add:
    text: str


@dataclass(frozen=True, slots=True)
class Close:
    pass


@dataclass(frozen=True, slots=True)
class Withdraw:
    """Text that was shown no longer stands. It closes the open box, if there is one."""


Addition = Open | Add | Close | Withdraw | Tool
_Part = tuple[int, OutputKind]
"""The reasoning or the answer of the segment with that number."""


@dataclass
class _Shown:
    """One part as far as it has been handed out. Only what is new of it is ever made printable."""

    source: str = ""
    is_blank: bool = True
    _printable: PrintableStream = field(default_factory=PrintableStream)

    def extend_to(self, source: str) -> str:
        fresh = self._printable.feed(source[len(self.source) :])
        if self.is_blank:
            fresh = fresh.lstrip()
        self.source, self.is_blank = source, self.is_blank and not fresh
        return fresh


@dataclass
class Appender:
    """A retry that says the same words again adds nothing until it has passed what was shown."""

    reasoning: bool = False
    _shown: dict[_Part, _Shown] = field(default_factory=dict)
    _tools: set[tuple[int, str]] = field(default_factory=set)
    _box: _Part | None = None
    _closed: tuple[Segment, ...] = ()
    """These have been handed out whole."""

    def steps(self, transcript: Transcript) -> Iterator[Addition]:
        segments = [*transcript.closed, transcript.open]
        if transcript.final:  # It may have fewer segments than were shown.
            segments += [Segment() for number, _ in self._shown if number >= len(segments)]
        done = len(self._closed) if transcript.closed[: len(self._closed)] == self._closed else 0
        self._closed = transcript.closed
        for number, segment in enumerate(segments[done:], done):
            whole = transcript.final is not None or number < len(transcript.closed)
            for tool in segment.tools:
                if (whole or tool.state != "running") and (number, tool.call) not in self._tools:
                    self._tools.add((number, tool.call))
                    yield from self._close()
                    yield tool
            answer = segment.text.lstrip()
            if self.reasoning and self._part(number, "answer").is_blank:
                reasoning = segment.reasoning.lstrip()
                yield from self._match((number, "reasoning"), reasoning, whole or bool(answer))
            yield from self._match((number, "answer"), answer, whole)

    def _part(self, number: int, kind: OutputKind) -> _Shown:
        return self._shown.setdefault((number, kind), _Shown())

    def _match(self, part: _Part, text: str, whole: bool) -> Iterator[Addition]:
        shown = self._part(*part)
        if not whole and shown.source.startswith(text):
            return
        if not text.startswith(shown.source) and text.rstrip() != shown.source.rstrip():
            if not shown.is_blank:
                if self._box != part:
                    yield from self._close()
                self._box = None
                yield Withdraw()
            shown = self._shown[part] = _Shown()
        if fresh := shown.extend_to(text):
            if self._box != part:
                yield from self._close()
                self._box = part
                yield Open(part[1])
            yield Add(fresh)
        if whole and self._box == part:
            yield from self._close()

    def _close(self) -> Iterator[Addition]:
        if self._box:
            self._box = None
            yield Close()

"""The text of an outside agent on its way to a writer."""

from lastword_producer.decoding import Channel
from lastword_producer.providers.tags import TagFilter
from lastword_producer.writer import Writer
from lastword_shared.errors import LimitExceeded
from lastword_shared.settings import Limits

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


class OutsideText:
    """One segment's text. It joins surrogate pairs, since a string that was sliced in JavaScript
    may end in half of an emoji, and it reads the marks in what a model wrote."""

    def __init__(self, writer: Writer, limits: Limits) -> None:
        self._writer, self._limits = writer, limits
        self._filter: TagFilter | None = None
        self.plain, self.raw = Channel(self._show), Channel(self._sort)
        self.reasoning = Channel(lambda delta: (self._filter or writer).reasoning(delta))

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
            raise LimitExceeded(f"a turn may have {self._limits.turn_chars:,} characters")
        if delta:
            self._filter = self._filter or TagFilter(_AfterWhatIsThere(self._writer))
            self._filter.text(delta)

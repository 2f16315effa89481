"""What lastword needs of a tracer, stated without OpenTelemetry, which may not be installed."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Literal, Protocol

Kind = Literal["internal", "client", "producer", "consumer"]
Attributes = Mapping[str, str | int | float]


class Span:
    """This one records nothing, and stands in wherever nothing is traced."""

    @property
    def trace(self) -> str:
        """It names the span for another process: a `traceparent`, then any `tracestate`."""
        return ""

    def note(self, attributes: Attributes) -> None:
        """Adds attributes."""

    def fail(self, kind: str) -> None:
        """`kind` is a word of ours, since an error's own text may quote a message."""


UNTRACED = Span()


class Tracer(Protocol):
    def continuing(self, headers: Mapping[str, str]) -> AbstractContextManager[object]: ...

    def span(
        self, name: str, kind: Kind, attributes: Attributes, trace: str = "", seconds_ago: float = 0
    ) -> AbstractContextManager[Span]:
        """Its parent is `trace`, or else the current span. It began `seconds_ago`."""

    def current(self) -> Span: ...

    def headers(self) -> dict[str, str]: ...

    def close(self) -> None:
        """Exports what is left. A process that ends in order does so by itself."""

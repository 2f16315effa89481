"""Traces a turn from its acceptance to its ack, if the standard `OTEL_*` variables ask for it.

The span that accepts a turn is stored with it, as `Request.trace`, and whichever process works
on the turn later goes on from there. An attribute must never hold a message's text or a secret.
"""

import logging
import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pkgutil import resolve_name
from typing import Literal, Protocol

from lastword_shared.errors import SettingsError

log = logging.getLogger(__name__)

SpanKind = Literal["internal", "client", "producer", "consumer"]
Attributes = Mapping[str, str | int | float]


class TraceSpan:
    """This one records nothing, and stands in wherever nothing is traced."""

    @property
    def trace(self) -> str:
        """It names the span for another process: a `traceparent`, then any `tracestate`."""
        return ""

    def note(self, attributes: Attributes) -> None:
        """Adds attributes."""

    def fail(self, kind: str) -> None:
        """`kind` is a word of ours, since an error's own text may quote a message."""


UNTRACED = TraceSpan()


class Tracer(Protocol):
    def continuing(self, headers: Mapping[str, str]) -> AbstractContextManager[object]: ...

    def span(
        self,
        name: str,
        kind: SpanKind,
        attributes: Attributes,
        trace: str = "",
        seconds_ago: float = 0,
    ) -> AbstractContextManager[TraceSpan]:
        """Its parent is `trace`, or else the current span. It began `seconds_ago`."""

    def current(self) -> TraceSpan: ...

    def headers(self) -> dict[str, str]: ...

    def close(self) -> None:
        """Exports what is left. A process that ends in order does so by itself."""


_SWITCHES = (
    "OTEL_EXPORTER_OTLP_ENDPOINT",
    "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
    "OTEL_TRACES_EXPORTER",
)
_NOTHING = nullcontext(UNTRACED)


def start(dotenv: Mapping[str, str]) -> None:
    """Imports the SDK now, if it is wanted, so that no turn waits for that."""
    adopt(dotenv)
    tracer()


def adopt(dotenv: Mapping[str, str]) -> None:
    """The SDK reads only the environment, and people keep their variables in `.env`."""
    for name, value in dotenv.items():
        if name.startswith("OTEL_"):
            os.environ.setdefault(name, value.strip())


def is_wanted() -> bool:
    def value(name: str) -> str:
        return os.environ.get(name, "").strip().lower()

    is_refused = value("OTEL_SDK_DISABLED") == "true" or value("OTEL_TRACES_EXPORTER") == "none"
    return any(map(value, _SWITCHES)) and not is_refused


def open_tracer() -> Tracer:
    """Raises SettingsError, with the cure, if the variables cannot be obeyed."""
    try:
        sdk_tracer: Callable[[], Tracer] = resolve_name("lastword_shared.telemetry.otel:SdkTracer")
    except ImportError:
        raise SettingsError(
            "the OTEL_* variables ask for traces, but the OpenTelemetry SDK is missing: "
            "pip install 'lastword[tracing]', or set OTEL_SDK_DISABLED=true"
        ) from None
    return sdk_tracer()


@cache
def tracer() -> Tracer | None:
    """A cluster may set the variables for all its programs, so a fault in them stops nothing."""
    try:
        return open_tracer() if is_wanted() else None
    except SettingsError as error:
        log.warning("tracing is off: %s", error)
        return None


def continuing(headers: Mapping[str, str]) -> AbstractContextManager[object]:
    """A turn that is accepted within the block joins the trace that the headers name."""
    return active.continuing(headers) if (active := tracer()) else _NOTHING


def accepting(chat: str, turn: str) -> AbstractContextManager[TraceSpan]:
    """The first span of a turn. Its `trace` is to be stored with the turn."""
    if not (active := tracer()):
        return _NOTHING
    return active.span("accept", "producer", {"lastword.chat": chat, "lastword.turn": turn})


def resuming(
    trace: str, name: str, kind: SpanKind, attributes: Attributes, seconds_ago: float = 0
) -> AbstractContextManager[TraceSpan]:
    """A span under the one that accepted a turn. A turn with no `trace` gets none."""
    if not (trace and (active := tracer())):
        return _NOTHING
    return active.span(name, kind, attributes, trace, seconds_ago)


def step(name: str, kind: SpanKind, attributes: Attributes) -> AbstractContextManager[TraceSpan]:
    """A span under the current one, if there is one."""
    if not ((active := tracer()) and active.headers()):
        return _NOTHING
    return active.span(name, kind, attributes)


def current() -> TraceSpan:
    return active.current() if (active := tracer()) else UNTRACED


def headers() -> dict[str, str]:
    """The HTTP headers that let another program go on from the current span."""
    return active.headers() if (active := tracer()) else {}
